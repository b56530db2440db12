#ifndef BASE_INVALID_H_
#define BASE_INVALID_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace hearth {

// An INVALID_ARGUMENT error whose message joins `parts`.
template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace hearth

#endif  // BASE_INVALID_H_
