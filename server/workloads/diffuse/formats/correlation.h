#ifndef SERVER_WORKLOADS_DIFFUSE_FORMATS_CORRELATION_H_
#define SERVER_WORKLOADS_DIFFUSE_FORMATS_CORRELATION_H_

// Compares calculated diffuse intensities with measured ones, as lunus xtraj does.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/workloads/diffuse/formats/reflection_files.h"

namespace hearth::diffuse::formats {

// The measurements that fall on a calculated list.
struct CommonData {
  std::vector<int64_t> positions;  // In the list, rising.
  std::vector<double> measured;    // One for each position.
  std::vector<std::string> notes;  // Whole warnings, such as that the cells differ.
};

// Takes the file's first data column to the asymmetric unit, averages Friedel mates and other
// equivalents, and drops NaN. `list` is from ListReflections for `cell` and `group`. Fails, giving
// the numbers, if fewer than three indices are common.
absl::StatusOr<CommonData> MatchData(const ReflectionFile& data, const crystal::Cell& cell,
                                     const crystal::SpaceGroup& group,
                                     std::span<const crystal::Miller> list);

// Pearson's coefficients. One is absent if either side is constant.
struct Correlation {
  int64_t count = 0;
  std::optional<double> intensities;
  std::optional<double> amplitudes;  // Of sqrt(|I|).
};

// `calculated` has a value for each index of the whole list.
Correlation Correlate(const CommonData& data, std::span<const double> calculated);

// The same for what is left of each side after its radial profile is subtracted and it is averaged
// over the Laue group of `laue`. Fails if the common indices span fewer than four shells.
absl::StatusOr<Correlation> CorrelateAnisotropic(const CommonData& data,
                                                 std::span<const double> calculated,
                                                 std::span<const crystal::Miller> list,
                                                 const crystal::Cell& cell,
                                                 const crystal::SpaceGroup& laue);

}  // namespace hearth::diffuse::formats

#endif  // SERVER_WORKLOADS_DIFFUSE_FORMATS_CORRELATION_H_
