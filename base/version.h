#ifndef BASE_VERSION_H_
#define BASE_VERSION_H_

namespace hearth {

// The release and a hash of the product's sources and configuration, such as "0.1.0+3f9c2ab1d0e4".
const char* Version();

}  // namespace hearth

#endif  // BASE_VERSION_H_
