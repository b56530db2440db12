#ifndef TESTS_SUPPORT_HDF5_H_
#define TESTS_SUPPORT_HDF5_H_

#include <string>
#include <vector>

namespace hearth::testing {

// A numeric dataset such as "z8/density", in C order. If it cannot be read, the test fails and the
// result is empty.
std::vector<float> ReadFloats(const std::string& path, const std::string& dataset);
std::vector<double> ReadDoubles(const std::string& path, const std::string& dataset);

// rms(ours - expected) / rms(expected). It is infinite if the sizes differ, if they are 0 or if a
// value is NaN, so that no limit passes by accident.
double RmsError(const std::vector<float>& ours, const std::vector<float>& expected);

}  // namespace hearth::testing

#endif  // TESTS_SUPPORT_HDF5_H_
