#ifndef KERNELS_DEVICE_STRICT_SOURCE_LINE_H_
#define KERNELS_DEVICE_STRICT_SOURCE_LINE_H_

#include <string>

namespace hearth::strict {

// Where the call that returns to `caller` was written, and the inlined calls that led there, as
// "kernels/a.cuh:12, from kernels/b.cu:34". It runs addr2line, and without that gives an offset.
std::string SourceLine(const void* caller);

}  // namespace hearth::strict

#endif  // KERNELS_DEVICE_STRICT_SOURCE_LINE_H_
