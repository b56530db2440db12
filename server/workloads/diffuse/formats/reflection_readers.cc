#include <cmath>
#include <numbers>

#include "base/status_macros.h"
#include "base/text.h"
#include "server/runtime/line_reader.h"
#include "server/workloads/common/mtz_file.h"
#include "server/workloads/diffuse/formats/parsing.h"
#include "server/workloads/diffuse/formats/reflection_files.h"
#include "server/workloads/diffuse/formats/reflections.h"

namespace hearth::diffuse::formats {
namespace {

using crystal::Miller;

absl::StatusOr<Miller> ToIndex(double h, double k, double l) {
  for (const double value : {h, k, l}) {
    if (std::abs(value) <= kLargestIndex && value == std::round(value)) continue;
    return Fault(h, " ", k, " ", l, " is not an index: they must be whole numbers up to ",
                 WithCommas(kLargestIndex), ", so index data between Bragg peaks on the supercell");
  }
  return Miller::Of(static_cast<int>(h), static_cast<int>(k), static_cast<int>(l));
}

// Each of these two reads the header alone if there is no `checkpoint`.
absl::StatusOr<ReflectionFile> ReadMtz(const File& file, const Checkpoint* checkpoint) {
  HEARTH_ASSIGN_OR_RETURN(const crystal::MtzFile mtz, crystal::ReadMtzFile(file));
  const int64_t width = std::ssize(mtz.columns);
  if (width < 4 || mtz.Find("H") != 0 || mtz.Find("K") != 1 || mtz.Find("L") != 2) {
    return Fault("its columns must be H, K, L and then at least one more");
  }
  if (!mtz.batches.empty()) return Fault("it is unmerged; merge it first, with hearth merge");
  ReflectionFile result{.cell = mtz.columns[3].cell,
                        .space_group = mtz.space_group,
                        .history = mtz.history,
                        .rows = mtz.rows};
  if (result.cell) HEARTH_RETURN_IF_ERROR(crystal::CheckCell(*result.cell));
  for (int64_t j = 3; j < width; ++j)
    result.columns.push_back({mtz.columns[j].label, mtz.columns[j].type});
  if (checkpoint == nullptr) return result;

  result.indices.reserve(mtz.rows);
  result.values.assign(width - 3, std::vector<float>(mtz.rows));
  const int64_t chunk = (1 << 20) / width;
  std::vector<float> table;
  for (int64_t first = 0; first < mtz.rows; first += chunk) {
    HEARTH_RETURN_IF_ERROR((*checkpoint)());
    table.resize(std::min(chunk, mtz.rows - first) * width);
    HEARTH_RETURN_IF_ERROR(crystal::ReadMtzValues(file, first * width, mtz.swap_bytes, table));
    for (int64_t i = 0; i * width < std::ssize(table); ++i) {
      const float* const row = &table[i * width];
      const absl::StatusOr<Miller> index = ToIndex(row[0], row[1], row[2]);
      if (!index.ok()) return At("row " + WithCommas(first + i + 1), index.status());
      result.indices.push_back(*index);
      for (int64_t j = 3; j < width; ++j) {
        result.values[j - 3][first + i] =
            row[j] == mtz.missing_value || std::isinf(row[j]) ? NAN : row[j];
      }
    }
  }
  return result;
}

absl::Status AddTextRow(const std::vector<std::string_view>& words, ReflectionFile& result) {
  std::array<double, 4> numbers{};
  for (size_t i = 0; i < numbers.size(); ++i) {
    const std::optional<double> number = ToNumber(words[i]);
    const bool missing = i == 3 && IsOneOf(Lower(words[i]), " nan -nan na ? ");
    if (!missing && !(number && std::abs(*number) < 1e38))
      return Fault(Quoted(words[i]), " should be a number");
    numbers[i] = number.value_or(NAN);
  }
  HEARTH_ASSIGN_OR_RETURN(const Miller index, ToIndex(numbers[0], numbers[1], numbers[2]));
  result.indices.push_back(index);
  result.values[0].push_back(static_cast<float>(numbers[3]));
  return absl::OkStatus();
}

absl::StatusOr<ReflectionFile> ReadText(const File& file, const Checkpoint* checkpoint) {
  constexpr size_t kRowsToSample = 100;
  HEARTH_ASSIGN_OR_RETURN(const int64_t size, file.Size());
  ReflectionFile result{.columns = {{"I", 'J'}}, .values = {{}}};
  LineReader lines(file);
  size_t width = 0;
  for (std::string_view line; lines.Next(line);) {
    if (checkpoint == nullptr && result.indices.size() == kRowsToSample) break;
    if (checkpoint != nullptr && result.indices.size() % (1 << 18) == 0)
      HEARTH_RETURN_IF_ERROR((*checkpoint)());
    line = Trim(line.substr(0, line.find_first_of("#!")));
    // Commas part the values only where nothing else does, or a decimal comma would be misread.
    std::vector<std::string_view> words = Words(line, " \t;\"");
    if (words.size() < 4 || words[0].ends_with(',')) words = Words(line, " \t,\"");
    if (words.empty() || (width == 0 && words.size() >= 4 && EqualsInAnyCase(words[0], "h")))
      continue;
    if (width == 0) width = words.size();
    if (words.size() < 4 || words.size() != width) {
      return Fault("line ", lines.line_number(), ": ", Quoted(line), " should be h, k, l and an ",
                   "intensity, with as many values as the first row; data are MTZ or such text");
    }
    HEARTH_RETURN_IF_ERROR(AtLine(lines.line_number(), AddTextRow(words, result)));
  }
  HEARTH_RETURN_IF_ERROR(lines.status());
  result.rows = std::ssize(result.indices);
  if (checkpoint != nullptr || result.rows == 0) return result;
  // Later lines may be shorter, and memory is planned from this.
  const int64_t unread = std::max<int64_t>(size - lines.offset(), 0);
  return ReflectionFile{.columns = result.columns,
                        .rows = result.rows + result.rows * unread / lines.offset() * 5 / 4};
}

absl::StatusOr<ReflectionFile> Read(const File& file, const Checkpoint* checkpoint) {
  HEARTH_ASSIGN_OR_RETURN(const Format format, Identify(file));
  if (format != Format::kMtz && format != Format::kPdb) {
    return Fault("its format is ", FormatName(format),
                 ", but reflections are MTZ or \"h k l I\" text");
  }
  HEARTH_ASSIGN_OR_RETURN(ReflectionFile result, format == Format::kMtz
                                                     ? ReadMtz(file, checkpoint)
                                                     : ReadText(file, checkpoint));
  if (result.rows == 0) return Fault("it has no reflections");
  result.name = file.name();
  return result;
}

// The mean, for each of `wanted`, of `value(row, mapped index)` over the rows where it is not NaN.
template <class T, class Value>
std::vector<T> MeansAt(const ReflectionFile& file, const crystal::SpaceGroup& group,
                       std::span<const Miller> wanted, Value value) {
  std::vector<T> sums(wanted.size());
  std::vector<int32_t> counts(wanted.size());
  int64_t place = -1;
  for (size_t row = 0; row < file.indices.size(); ++row) {
    const AsuIndex mapped = MapToAsu(group, file.indices[row]);
    // Files are mostly in order, which saves the search.
    const bool is_next = place + 1 < std::ssize(wanted) && wanted[place + 1] == mapped.index;
    place = is_next ? place + 1 : FindReflection(wanted, mapped.index);
    if (place < 0) continue;
    const T term = value(row, mapped);
    if (std::isnan(std::real(term))) continue;
    sums[place] += term;
    ++counts[place];
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] = counts[i] > 0 ? sums[i] / static_cast<double>(counts[i]) : T(NAN);
  }
  return sums;
}

}  // namespace

absl::StatusOr<int> ReflectionFile::Find(const std::vector<std::string_view>& labels) const {
  std::string wanted;
  for (const std::string_view label : labels) {
    for (int i = 0; i < std::ssize(columns); ++i) {
      if (EqualsInAnyCase(columns[i].label, label)) return i;
    }
    wanted += Concat(wanted.empty() ? "" : " or ", label);
  }
  std::string present;
  for (const Column& column : columns) present += " " + column.label;
  return Fault(name, " has no column ", wanted, "; its columns are H K L",
               Printable(present.substr(0, 200)));
}

absl::StatusOr<ReflectionFile> ReadReflectionHeader(const File& file) {
  return InFile(file, Read(file, nullptr));
}

absl::StatusOr<ReflectionFile> ReadReflections(const File& file, Checkpoint checkpoint) {
  return InFile(file, Read(file, &checkpoint));
}

std::vector<double> IntensitiesAt(const ReflectionFile& file, int column,
                                  const crystal::SpaceGroup& group,
                                  std::span<const Miller> wanted) {
  return MeansAt<double>(file, group, wanted, [&](size_t row, const AsuIndex& /*mapped*/) {
    return file.values[column][row];
  });
}

std::vector<std::complex<double>> StructureFactorsAt(const ReflectionFile& file, int amplitude,
                                                     int phase, const crystal::SpaceGroup& group,
                                                     std::span<const Miller> wanted) {
  return MeansAt<std::complex<double>>(
      file, group, wanted, [&](size_t row, const AsuIndex& mapped) {
        const double radians = file.values[phase][row] * (std::numbers::pi / 180);
        return mapped.Map(std::complex(std::cos(radians), std::sin(radians)) *
                          double{file.values[amplitude][row]});
      });
}

}  // namespace hearth::diffuse::formats
