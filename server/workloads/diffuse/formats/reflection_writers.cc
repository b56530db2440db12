// The layouts are those of CCP4's MTZLIB and MAPLIB. gemmi's writers need all the data in memory.

#include <fcntl.h>

#include <charconv>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "server/workloads/diffuse/formats/parsing.h"
#include "server/workloads/diffuse/formats/reflection_files.h"

namespace hearth::diffuse::formats {
namespace {

static_assert(std::endian::native == std::endian::little);
constexpr int32_t kLittleEndianStamp = 0x4144;

constexpr size_t kRecordBytes = 80;
constexpr size_t kMostHistoryLines = 30;
constexpr int64_t kRowsAtOnce = 1 << 15;

absl::StatusOr<File> Create(const std::string& path) {
  return File::Open(path, O_WRONLY | O_CREAT | O_TRUNC);
}

template <class Values>
std::string_view BytesOf(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0])};
}

void AddRecord(std::string& records, std::string text) {
  text.resize(kRecordBytes, ' ');
  for (char& letter : text) letter = absl::ascii_isprint(letter) ? letter : '?';
  records += text;
}

// As in "-Y,X-Y,Z+1/3".
std::string Triplet(const crystal::Operation& operation) {
  constexpr int kWhole = crystal::Operation::kDenominator;
  std::string text;
  for (int i = 0; i < 3; ++i) {
    std::string part;
    for (int j = 0; j < 3; ++j) {
      const int8_t factor = operation.rotation.m[3 * i + j];
      if (factor != 0) part += std::string(factor < 0 ? "-" : "+") + "XYZ"[j];
    }
    if (const int8_t shift = operation.translation[i]; shift != 0) {
      absl::StrAppend(&part, "+", shift / std::gcd(shift, kWhole), "/",
                      kWhole / std::gcd(shift, kWhole));
    }
    absl::StrAppend(&text, i > 0 ? "," : "", part.substr(part[0] == '+' ? 1 : 0));
  }
  return text;
}

struct Range {
  float low = INFINITY;
  float high = -INFINITY;

  // NaN is passed over.
  void Add(float value) {
    low = value < low ? value : low;
    high = value > high ? value : high;
  }
  Range OrZero() const { return low <= high ? *this : Range{0, 0}; }
};

std::string MtzHeader(const MtzDescription& description, int64_t rows,
                      std::span<const Range> ranges, Range resolution) {
  const crystal::SpaceGroup& group = description.group;
  std::string cell;
  for (const double value : description.cell) absl::StrAppendFormat(&cell, " %9.4f", value);
  // CCP4 writes H for a rhombohedral lattice on hexagonal axes, and no other suffix.
  std::string symbol = group.name.substr(0, group.name.find(" :"));
  if (group.name.ends_with(":H")) symbol[0] = 'H';
  if (group.name.ends_with(":2")) symbol += ":2";

  std::string records;
  const auto add = [&](std::string text) { AddRecord(records, std::move(text)); };
  add("VERS MTZ:V1.1");
  add("TITLE " + description.title);
  add(absl::StrFormat("NCOL %8d %12d %8d", ranges.size(), rows, 0));
  add("CELL " + cell);
  add("SORT    1   2   3   0   0");
  add(absl::StrFormat("SYMINF %3d %2d %c %5d %22s PG%s", group.operations.size(),
                      group.point_group.rotations.size(), symbol[0], group.ccp4_number,
                      "'" + symbol + "'", group.point_group_name));
  for (const crystal::Operation& operation : group.operations) add("SYMM " + Triplet(operation));
  add(absl::StrFormat("RESO %-20.12f %-20.12f", resolution.low, resolution.high));
  add("VALM NAN");
  for (size_t i = 0; i < ranges.size(); ++i) {
    const Column column =
        i < 3 ? Column{std::string(1, "HKL"[i]), 'H'} : description.columns[i - 3];
    const Range range = ranges[i].OrZero();
    add(absl::StrFormat("COLUMN %-30.30s %c %17.9g %17.9g %4d", column.label, column.type,
                        range.low, range.high, i < 3 ? 0 : 1));
  }
  add("NDIF        2");
  for (const int id : {0, 1}) {
    add(absl::StrFormat("PROJECT %7d %s", id, id == 0 ? "HKL_base" : "hearth"));
    add(absl::StrFormat("CRYSTAL %7d %s", id, id == 0 ? "HKL_base" : "crystal"));
    add(absl::StrFormat("DATASET %7d %s", id, id == 0 ? "HKL_base" : description.dataset));
    add(absl::StrFormat("DCELL %9d %s", id, cell));
    add(absl::StrFormat("DWAVEL %8d %10.5f", id, 0.0));
  }
  add("END");
  if (!description.history.empty()) add(absl::StrFormat("MTZHIST %3d", description.history.size()));
  for (const std::string& line : description.history) add(line);
  add("MTZENDOFHEADERS");
  return records;
}

// Right-justifies what std::to_chars makes of `arguments`, which is far quicker than printf.
template <class... Arguments>
void AppendField(std::string& text, int width, char after, Arguments... arguments) {
  std::array<char, 320> digits;  // Room for any double in full.
  char* const end = std::to_chars(digits.begin(), digits.end(), arguments...).ptr;
  text.append(std::max<int64_t>(0, width - (end - digits.data())), ' ');
  text.append(digits.data(), end);
  text += after;
}

// The first 1,024 bytes of a map. Its columns run along c, its rows along b and its sections along
// a.
std::array<int32_t, 256> MapHeader(const crystal::Cell& cell, const crystal::SpaceGroup& group,
                                   std::array<int64_t, 3> size, std::span<const float> density) {
  Range range;
  double sum = 0;
  double squares = 0;
  for (const float value : density) {
    range.Add(value);
    sum += value;
    squares += static_cast<double>(value) * value;
  }
  const double mean = sum / static_cast<double>(density.size());
  const double variance = squares / static_cast<double>(density.size()) - mean * mean;

  std::array<int32_t, 256> words{};
  const auto real = [](double value) { return std::bit_cast<int32_t>(static_cast<float>(value)); };
  for (int i = 0; i < 3; ++i) {
    words[i] = static_cast<int32_t>(size[2 - i]);
    words[7 + i] = static_cast<int32_t>(size[i]);
    words[10 + i] = real(cell[i]);
    words[13 + i] = real(cell[3 + i]);
    words[16 + i] = 3 - i;
  }
  words[3] = 2;  // The mode: 32-bit floats.
  words[19] = real(range.low);
  words[20] = real(range.high);
  words[21] = real(mean);
  // A whole cell is a true map in P 1, if the setting has no number.
  words[22] = std::max(1, group.ccp4_number);
  words[23] =
      static_cast<int32_t>(kRecordBytes * (group.ccp4_number > 0 ? group.operations.size() : 1));
  std::memcpy(&words[26], "CCP4", 4);
  words[27] = 20140;  // The version of the MRC format.
  std::memcpy(&words[52], "MAP ", 4);
  words[53] = kLittleEndianStamp;
  words[54] = real(std::sqrt(std::max(0.0, variance)));
  words[55] = 1;  // One of the ten labels is used.
  std::string labels = "Written by hearth";
  labels.resize(10 * kRecordBytes, ' ');
  std::memcpy(&words[56], labels.data(), labels.size());
  return words;
}

}  // namespace

absl::Status WriteMtz(const std::string& path, const MtzDescription& description,
                      std::span<const crystal::Miller> indices, RowSource rows) {
  if (description.history.size() > kMostHistoryLines) {
    return absl::InternalError("an MTZ file holds at most 30 lines of history");
  }
  const int64_t given = std::ssize(description.columns);
  const int64_t total = std::ssize(indices);
  HEARTH_ASSIGN_OR_RETURN(File file, Create(path));
  // The header's place is in words from 1. Past 8 GiB it moves to a longer field.
  std::array<int32_t, 20> start{};
  const int64_t header_at = std::ssize(start) + total * (3 + given) + 1;
  std::memcpy(start.data(), "MTZ ", 4);
  start[1] = header_at <= INT32_MAX ? static_cast<int32_t>(header_at) : -1;
  start[2] = kLittleEndianStamp;
  if (header_at > INT32_MAX) std::memcpy(&start[3], &header_at, sizeof(header_at));
  HEARTH_RETURN_IF_ERROR(file.Write(BytesOf(start)));

  const crystal::ReciprocalMetric metric = crystal::MetricOf(description.cell);
  std::vector<Range> ranges(3 + given);
  Range resolution;
  std::vector<float> values;
  std::vector<float> table;
  for (int64_t first = 0; first < total; first += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, total - first);
    values.resize(count * given);
    table.resize(count * (3 + given));
    HEARTH_RETURN_IF_ERROR(rows(first, values));
    for (int64_t i = 0; i < count; ++i) {
      const crystal::Miller index = indices[first + i];
      float* const row = &table[i * (3 + given)];
      row[0] = index.h;
      row[1] = index.k;
      row[2] = index.l;
      for (int64_t j = 0; j < given; ++j) row[3 + j] = values[i * given + j];
      for (int64_t j = 0; j < 3 + given; ++j) ranges[j].Add(row[j]);
      resolution.Add(static_cast<float>(metric.InverseD2(index)));
    }
    HEARTH_RETURN_IF_ERROR(file.Write(BytesOf(table)));
  }
  HEARTH_RETURN_IF_ERROR(file.Write(MtzHeader(description, total, ranges, resolution.OrZero())));
  return file.Close();
}

absl::Status WriteHklText(
    const std::string& path, std::span<const crystal::Miller> indices,
    absl::FunctionRef<absl::Status(int64_t first, std::span<double> values)> rows) {
  HEARTH_ASSIGN_OR_RETURN(File file, Create(path));
  std::vector<double> values;
  std::string text;
  for (int64_t first = 0; first < std::ssize(indices); first += kRowsAtOnce) {
    values.resize(std::min(kRowsAtOnce, std::ssize(indices) - first));
    HEARTH_RETURN_IF_ERROR(rows(first, values));
    text.clear();
    for (size_t i = 0; i < values.size(); ++i) {
      const crystal::Miller index = indices[first + i];
      for (const int value : {index.h, index.k, index.l}) AppendField(text, 4, ' ', value);
      text += "  ";
      AppendField(text, 10, '\n', values[i], std::chars_format::fixed, 2);
    }
    HEARTH_RETURN_IF_ERROR(file.Write(text));
  }
  return file.Close();
}

absl::Status WriteCcp4Map(const std::string& path, const crystal::Cell& cell,
                          const crystal::SpaceGroup& group, std::array<int64_t, 3> size,
                          std::span<const float> density,
                          absl::FunctionRef<absl::Status()> checkpoint) {
  if (density.empty() || std::ssize(density) != size[0] * size[1] * size[2]) {
    return absl::InternalError("a map's values do not fill its grid");
  }
  HEARTH_ASSIGN_OR_RETURN(File file, Create(path));
  const std::array<int32_t, 256> header = MapHeader(cell, group, size, density);
  std::string bytes(BytesOf(header));
  for (size_t i = 0; i < header[23] / kRecordBytes; ++i)
    AddRecord(bytes, Triplet(group.operations[i]));
  HEARTH_RETURN_IF_ERROR(file.Write(bytes));
  constexpr size_t kBytesAtOnce = 1 << 24;
  const std::string_view values = BytesOf(density);
  for (size_t first = 0; first < values.size(); first += kBytesAtOnce) {
    HEARTH_RETURN_IF_ERROR(checkpoint());
    HEARTH_RETURN_IF_ERROR(file.Write(values.substr(first, kBytesAtOnce)));
  }
  return file.Close();
}

}  // namespace hearth::diffuse::formats
