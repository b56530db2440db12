#include "tests/support/hdf5.h"

#include <hdf5.h>

#include <cmath>
#include <limits>

#include "absl/cleanup/cleanup.h"
#include "gtest/gtest.h"

namespace hearth::testing {
namespace {

template <class T>
std::vector<T> Read(const std::string& path, const std::string& name, hid_t type) {
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  const absl::Cleanup close_file = [file] { H5Fclose(file); };
  const hid_t dataset = H5Dopen2(file, name.c_str(), H5P_DEFAULT);
  const absl::Cleanup close_dataset = [dataset] { H5Dclose(dataset); };
  const hid_t space = H5Dget_space(dataset);
  const absl::Cleanup close_space = [space] { H5Sclose(space); };

  if (const hssize_t size = H5Sget_simple_extent_npoints(space); size >= 0) {
    std::vector<T> values(size);
    if (H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) >= 0) return values;
  }
  ADD_FAILURE() << "cannot read " << name << " of " << path;
  return {};
}

}  // namespace

std::vector<float> ReadFloats(const std::string& path, const std::string& dataset) {
  return Read<float>(path, dataset, H5T_NATIVE_FLOAT);
}

std::vector<double> ReadDoubles(const std::string& path, const std::string& dataset) {
  return Read<double>(path, dataset, H5T_NATIVE_DOUBLE);
}

double RmsError(const std::vector<float>& ours, const std::vector<float>& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (ours.size() != expected.size() || ours.empty()) return kInfinity;
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    const double value = expected[i];
    error += (ours[i] - value) * (ours[i] - value);
    norm += value * value;
  }
  if (std::isnan(error)) return kInfinity;
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace hearth::testing
