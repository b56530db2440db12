#include "server/workloads/merge/xds_header.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "server/workloads/merge/row_collector.h"

namespace hearth::merge {
namespace {

constexpr int kMostItems = 100;
constexpr int kMostHeaderLines = 1'000'000;

// The words that follow each KEY= of one header line, in upper case.
using Fields = std::map<std::string, std::vector<std::string>>;

Fields SplitFields(std::string_view line) {
  const std::string spaced =
      absl::StrReplaceAll(absl::AsciiStrToUpper(std::string(line.substr(1))), {{"=", " = "}});
  const std::vector<std::string> words =
      absl::StrSplit(spaced, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  Fields fields;
  std::vector<std::string>* values = nullptr;
  for (size_t i = 0; i < words.size(); ++i) {
    if (i + 1 < words.size() && words[i + 1] == "=") {
      values = &fields[words[i++]];
    } else if (values != nullptr) {
      values->push_back(words[i]);
    }
  }
  return fields;
}

bool Says(const Fields& fields, const std::string& key, const std::string& value) {
  const auto found = fields.find(key);
  return found != fields.end() && !found->second.empty() && found->second[0] == value;
}

// Leaves `numbers` alone if the line has no such key.
absl::Status ReadNumbers(const Fields& fields, const std::string& key, std::span<double> numbers) {
  const auto found = fields.find(key);
  if (found == fields.end()) return absl::OkStatus();
  for (size_t i = 0; i < numbers.size(); ++i) {
    const std::optional<double> number =
        i < found->second.size() ? ParseXdsNumber(found->second[i]) : std::nullopt;
    if (!number || !(std::fabs(*number) < 1e9)) {
      return absl::InvalidArgumentError(absl::StrCat(key, "= needs ", numbers.size(),
                                                     numbers.size() == 1 ? " number" : " numbers"));
    }
    numbers[i] = *number;
  }
  return absl::OkStatus();
}

absl::Status ReadNumber(const Fields& fields, const std::string& key, double& number) {
  return ReadNumbers(fields, key, {&number, 1});
}

class HeaderParser {
 public:
  absl::Status Parse(const Fields& fields) {
    if (Says(fields, "OUTPUT_FILE", "INTEGRATE.HKL")) {
      return absl::InvalidArgumentError(
          "INTEGRATE.HKL is not read; run CORRECT and pass its XDS_ASCII.HKL");
    }
    if (Says(fields, "MERGE", "TRUE")) {
      return absl::InvalidArgumentError(
          "MERGE=TRUE: the data are merged already; write them again with MERGE=FALSE");
    }
    is_xds_ascii_ = is_xds_ascii_ || Says(fields, "FORMAT", "XDS_ASCII");

    double set = 0;
    HEARTH_RETURN_IF_ERROR(ReadNumber(fields, "ISET", set));
    XdsHeader::Scan& scan = header_.scans[static_cast<int>(set)];
    HEARTH_RETURN_IF_ERROR(ReadNumber(fields, "STARTING_ANGLE", scan.starting_angle));
    HEARTH_RETURN_IF_ERROR(ReadNumber(fields, "STARTING_FRAME", scan.starting_frame));
    HEARTH_RETURN_IF_ERROR(ReadNumber(fields, "OSCILLATION_RANGE", scan.oscillation));
    header_.file.has_angles = header_.file.has_angles || scan.oscillation != 0;
    double wavelength = 0;
    HEARTH_RETURN_IF_ERROR(ReadNumber(fields, "X-RAY_WAVELENGTH", wavelength));
    if (wavelength > 0) header_.file.wavelengths.push_back(wavelength);
    if (set != 0) return absl::OkStatus();

    HEARTH_RETURN_IF_ERROR(ReadNumbers(fields, "UNIT_CELL_CONSTANTS", header_.file.cell));
    HEARTH_RETURN_IF_ERROR(ReadNumber(fields, "SPACE_GROUP_NUMBER", space_group_));
    HEARTH_RETURN_IF_ERROR(ReadNumber(fields, "NUMBER_OF_ITEMS_IN_EACH_DATA_RECORD", items_));
    for (int item = 0; item < XdsHeader::kItemCount; ++item) {
      HEARTH_RETURN_IF_ERROR(ReadNumber(fields, ItemKey(item), positions_[item]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<XdsHeader> Finish() && {
    if (!is_xds_ascii_) return Missing("FORMAT=XDS_ASCII");
    if (header_.file.cell == Cell{}) return Missing("UNIT_CELL_CONSTANTS=");
    if (const absl::Status cell = CheckCell(header_.file.cell); !cell.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("UNIT_CELL_CONSTANTS: ", cell.message()));
    }
    if (space_group_ != 0) header_.file.space_group = absl::StrCat(space_group_);

    const int items = AsInteger(items_, kMostItems).value_or(0);
    if (items <= 0) return Missing("NUMBER_OF_ITEMS_IN_EACH_DATA_RECORD= of 1 to 100");
    header_.record.assign(items, XdsHeader::kItemCount);
    for (int item = 0; item < XdsHeader::kItemCount; ++item) {
      if (positions_[item] == 0 && item > XdsHeader::kSigma) continue;
      if (positions_[item] == 0) return Missing(ItemKey(item) + "=");
      const int position = AsInteger(positions_[item], items).value_or(0);
      if (position < 1 || header_.record[position - 1] != XdsHeader::kItemCount) {
        return absl::InvalidArgumentError(absl::StrCat(ItemKey(item), "=", positions_[item],
                                                       " is not a free column from 1 to ", items));
      }
      header_.record[position - 1] = static_cast<XdsHeader::Item>(item);
    }
    if (!header_.Has(XdsHeader::kZd)) {
      header_.file.notes.emplace_back("it has no ZD item, so each data set counts as one frame");
    }
    return std::move(header_);
  }

 private:
  static std::string ItemKey(int item) {
    return absl::StrCat("ITEM_", XdsHeader::kItemNames[item]);
  }

  static absl::Status Missing(const std::string& what) {
    return absl::InvalidArgumentError("the header has no !" + what +
                                      "; pass XDS_ASCII.HKL as CORRECT or XSCALE wrote it");
  }

  XdsHeader header_;
  bool is_xds_ascii_ = false;
  double space_group_ = 0;
  double items_ = 0;
  std::array<double, XdsHeader::kItemCount> positions_ = {};
};

}  // namespace

bool XdsHeader::Has(Item item) const { return std::ranges::count(record, item) > 0; }

std::optional<double> ParseXdsNumber(std::string_view word) {
  if (word.starts_with('+')) word.remove_prefix(1);
  double number = 0;
  const auto [stop, error] = fast_float::from_chars(word.begin(), word.end(), number);
  if (error != std::errc() || stop != word.end()) return std::nullopt;
  return number;
}

absl::StatusOr<XdsHeader> ReadXdsHeader(LineReader& lines) {
  HeaderParser parser;
  std::string_view line;
  while (lines.Next(line) && line.starts_with('!') && lines.line_number() < kMostHeaderLines) {
    if (absl::AsciiStrToUpper(std::string(line)) == "!END_OF_HEADER") {
      return std::move(parser).Finish();
    }
    if (const absl::Status status = parser.Parse(SplitFields(line)); !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", lines.line_number(), ": ", status.message()));
    }
  }
  HEARTH_RETURN_IF_ERROR(lines.status());
  return absl::InvalidArgumentError(
      absl::StrCat("line ", lines.line_number(),
                   ": the header stops without !END_OF_HEADER; the file is truncated or damaged"));
}

}  // namespace hearth::merge
