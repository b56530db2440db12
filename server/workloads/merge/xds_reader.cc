#include "server/workloads/merge/xds_reader.h"

#include <cmath>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "server/workloads/merge/row_collector.h"
#include "server/workloads/merge/xds_header.h"

namespace hearth::merge {
namespace {

// Below this percentage of its profile observed, XDS's estimate of a reflection is not trusted.
constexpr double kLeastPeak = 75;
constexpr int32_t kLargestNumber = 100'000'000;
constexpr int64_t kLinesPerCheckpoint = 1 << 16;

using Items = std::array<double, XdsHeader::kItemCount>;

bool IsBlank(char c) { return c == ' ' || c == '\t'; }

// Takes the first word from `line`, which starts with one. In Fortran's fixed columns a negative
// number may touch the one before it.
std::string_view TakeWord(std::string_view& line) {
  size_t end = 1;
  while (end < line.size() && !IsBlank(line[end]) &&
         (line[end] != '-' || !absl::ascii_isdigit(line[end - 1]))) {
    ++end;
  }
  const std::string_view word = line.substr(0, end);
  while (end < line.size() && IsBlank(line[end])) ++end;
  line.remove_prefix(end);
  return word;
}

absl::Status ParseRecord(const XdsHeader& header, std::string_view line, Items& items) {
  size_t count = 0;
  for (; !line.empty(); ++count) {
    const std::string_view word = TakeWord(line);
    if (count >= header.record.size() || header.record[count] == XdsHeader::kItemCount) continue;
    const std::optional<double> number = ParseXdsNumber(word);
    if (!number) {
      return absl::InvalidArgumentError(absl::StrCat(XdsHeader::kItemNames[header.record[count]],
                                                     " is \"", Printable(word.substr(0, 30)),
                                                     "\", which is not a number"));
    }
    items[header.record[count]] = *number;
  }
  if (count == header.record.size()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("there are ", count, " items where the header has ", header.record.size(),
                   "; the file is truncated or damaged"));
}

absl::Status AddRecord(const XdsHeader& header, std::string_view line, RowCollector& rows) {
  Items items{};
  items[XdsHeader::kPeak] = 100;
  HEARTH_RETURN_IF_ERROR(ParseRecord(header, line, items));
  const auto h = AsInteger(items[XdsHeader::kH], kMaxIndex);
  const auto k = AsInteger(items[XdsHeader::kK], kMaxIndex);
  const auto l = AsInteger(items[XdsHeader::kL], kMaxIndex);
  if (!h || !k || !l) {
    return BadIndex({items[XdsHeader::kH], items[XdsHeader::kK], items[XdsHeader::kL]});
  }
  const auto frame = AsInteger(std::floor(items[XdsHeader::kZd]) + 1, kLargestNumber);
  const auto set = AsInteger(items[XdsHeader::kIset], kLargestNumber);
  if (!frame || !set) {
    return absl::InvalidArgumentError(
        frame ? absl::StrCat("ISET is ", items[XdsHeader::kIset], ", which numbers no data set")
              : absl::StrCat("ZD is ", items[XdsHeader::kZd], ", which is on no frame"));
  }
  if (items[XdsHeader::kPeak] < kLeastPeak && items[XdsHeader::kSigma] > 0) {
    ++rows.dropped().incomplete;
  } else {
    // IOBS is a full intensity with its corrections applied, so RLP and PEAK are not.
    rows.Add({.intensity = static_cast<float>(items[XdsHeader::kIobs]),
              .sigma = static_cast<float>(items[XdsHeader::kSigma]),
              .index = Miller::Of(*h, *k, *l),
              .part = {.whole = 1}},
             {*set, *frame});
  }
  return absl::OkStatus();
}

absl::Status AtLine(const LineReader& lines, absl::string_view fault) {
  return absl::InvalidArgumentError(absl::StrCat("line ", lines.line_number(), ": ", fault));
}

bool EndsData(std::string_view line) {
  return absl::EqualsIgnoreCase({line.data(), line.size()}, "!END_OF_DATA");
}

absl::StatusOr<UnmergedFile> PlaceFrames(const XdsHeader& header, RowCollector rows) {
  std::optional<int32_t> last_set;
  return std::move(rows).Finish([&](FrameName frame) {
    auto scan = header.scans.find(frame.set);
    if (scan == header.scans.end() || scan->second.oscillation == 0) scan = header.scans.find(0);
    double phi = frame.number;
    if (scan != header.scans.end() && scan->second.oscillation != 0) {
      phi = scan->second.starting_angle +
            scan->second.oscillation * (frame.number - scan->second.starting_frame + 0.5);
    }
    return RowCollector::Placement{phi, std::exchange(last_set, frame.set) != frame.set};
  });
}

}  // namespace

absl::StatusOr<UnmergedFile> ReadXds(const File& file, const ReadProgress* progress) {
  HEARTH_ASSIGN_OR_RETURN(const int64_t size, file.Size());
  LineReader lines(file);
  HEARTH_ASSIGN_OR_RETURN(XdsHeader header, ReadXdsHeader(lines));
  std::string_view line;
  bool more = lines.Next(line);
  if (more && EndsData(line))
    return absl::InvalidArgumentError("it is empty: no record follows the header");
  // Records are of one length, and each item takes at least two characters.
  const size_t length = std::max(more ? line.size() : 0, 2 * header.record.size());
  header.file.rows = size / static_cast<int64_t>(length);
  if (progress == nullptr) return UnmergedFile{.header = std::move(header.file)};

  RowCollector rows(header.file);
  for (int64_t count = 1; more && !EndsData(line); more = lines.Next(line), ++count) {
    if (!line.starts_with('!')) {
      const absl::Status status = AddRecord(header, line, rows);
      if (!status.ok()) return AtLine(lines, status.message());
    } else if (absl::StartsWithIgnoreCase({line.data(), line.size()}, "!FORMAT")) {
      break;
    }
    if (count % kLinesPerCheckpoint == 0) {
      HEARTH_RETURN_IF_ERROR(rows.CheckLimits());
      HEARTH_RETURN_IF_ERROR(
          (*progress)(static_cast<double>(lines.offset()) / static_cast<double>(size)));
    }
  }
  HEARTH_RETURN_IF_ERROR(lines.status());
  if (!more || !EndsData(line)) {
    return AtLine(lines, "the data stop without !END_OF_DATA; the file is truncated");
  }
  while (lines.Next(line)) {
    // DOS editors end a file with Ctrl-Z.
    if (!line.starts_with('!') && line != "\x1a") {
      return AtLine(lines, "there are more data after !END_OF_DATA; pass each file on its own");
    }
  }
  HEARTH_RETURN_IF_ERROR(lines.status());
  return PlaceFrames(header, std::move(rows));
}

}  // namespace hearth::merge
