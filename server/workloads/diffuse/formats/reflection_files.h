#ifndef SERVER_WORKLOADS_DIFFUSE_FORMATS_REFLECTION_FILES_H_
#define SERVER_WORKLOADS_DIFFUSE_FORMATS_REFLECTION_FILES_H_

// Merged reflection files and maps. The writers stream, and the same arguments always give the same
// bytes: the files hold no dates.

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/file.h"
#include "server/workloads/common/cell.h"
#include "server/workloads/common/space_group.h"

namespace hearth::diffuse::formats {

struct Column {
  std::string label;
  char type = 'R';  // F for an amplitude, P for a phase in degrees, J for an intensity.
};

struct MtzDescription {
  std::string title;
  std::string dataset = "data";
  crystal::Cell cell = {};
  crystal::SpaceGroup group;
  std::vector<Column> columns;       // Those after H, K and L.
  std::vector<std::string> history;  // At most 30 lines, of 80 characters.
};

// Fills `values` with whole rows, without their indices, starting at row `first`. It is called for
// rising `first`, some thousands of rows at a time, so it is also the place for a checkpoint.
using RowSource = absl::FunctionRef<absl::Status(int64_t first, std::span<float> values)>;

// `indices` must be sorted.
absl::Status WriteMtz(const std::string& path, const MtzDescription& description,
                      std::span<const crystal::Miller> indices, RowSource rows);

// xtraj's text: "%4d %4d %4d   %10.2f" on each line. It takes doubles, as it prints more digits
// than a float has.
absl::Status WriteHklText(
    const std::string& path, std::span<const crystal::Miller> indices,
    absl::FunctionRef<absl::Status(int64_t first, std::span<double> values)> rows);

// A CCP4 map of one whole cell. The point (i, j, k), at fractional (i / size[0], ...), is
// `density[(i * size[1] + j) * size[2] + k]`.
absl::Status WriteCcp4Map(const std::string& path, const crystal::Cell& cell,
                          const crystal::SpaceGroup& group, std::array<int64_t, 3> size,
                          std::span<const float> density,
                          absl::FunctionRef<absl::Status()> checkpoint);

// A merged MTZ file, or text with "h k l value" on each line, which reads as one column "I".
struct ReflectionFile {
  std::string name;                   // For messages.
  std::optional<crystal::Cell> cell;  // Text has none,
  std::string space_group;            // and this is then empty. For crystal::FindSpaceGroup.
  std::vector<std::string> history;
  std::vector<Column> columns;  // Those after H, K and L.
  int64_t rows = 0;             // For text, ReadReflectionHeader only estimates it.

  // As the file has them. A missing value is NaN.
  std::vector<crystal::Miller> indices;
  std::vector<std::vector<float>> values;  // One vector for each column.

  // The first column that has one of `labels`, in their order and in any case. The error lists the
  // columns that there are.
  absl::StatusOr<int> Find(const std::vector<std::string_view>& labels) const;
};

// Leaves `indices` and `values` empty.
absl::StatusOr<ReflectionFile> ReadReflectionHeader(const File& file);
absl::StatusOr<ReflectionFile> ReadReflections(const File& file,
                                               absl::FunctionRef<absl::Status()> checkpoint);

// For each of `wanted`, which is a sorted list in the asymmetric unit of `group`, the value that
// the file has at that index or at an equivalent. NaN where it has none.
std::vector<double> IntensitiesAt(const ReflectionFile& file, int column,
                                  const crystal::SpaceGroup& group,
                                  std::span<const crystal::Miller> wanted);
std::vector<std::complex<double>> StructureFactorsAt(const ReflectionFile& file, int amplitude,
                                                     int phase, const crystal::SpaceGroup& group,
                                                     std::span<const crystal::Miller> wanted);

}  // namespace hearth::diffuse::formats

#endif  // SERVER_WORKLOADS_DIFFUSE_FORMATS_REFLECTION_FILES_H_
