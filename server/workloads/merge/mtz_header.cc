#include "server/workloads/merge/mtz_header.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace hearth::merge {
namespace {

using crystal::MtzFile;

static_assert(MtzFile::kMostBatches <= kMaxFrames);

absl::Status FindColumns(const MtzFile& mtz, MtzHeader& header) {
  const auto lacks = [&](const char* what, const char* advice) {
    const std::string labels = absl::StrJoin(
        mtz.columns, " ",
        [](std::string* out, const MtzFile::Column& column) { out->append(column.label); });
    return absl::InvalidArgumentError(absl::StrCat("it has no ", what, advice, " (its columns are ",
                                                   Printable(labels.substr(0, 200)), ")"));
  };
  if (mtz.Find("H") != 0 || mtz.Find("K") != 1 || mtz.Find("L") != 2) {
    return lacks("H, K and L as its first columns", "");
  }
  header.columns = static_cast<int>(mtz.columns.size());
  header.batch = mtz.Find("BATCH");
  if (header.batch == MtzHeader::kAbsent) {
    return lacks("BATCH column", ", so it is merged already; pass the unmerged file");
  }
  for (const auto& [intensity, sigma] :
       {std::pair("IPR", "SIGIPR"), std::pair("I", "SIGI"), std::pair("IOBS", "SIGIOBS")}) {
    const MtzHeader::IntensityColumns pair{mtz.Find(intensity), mtz.Find(sigma)};
    if (pair.intensity != MtzHeader::kAbsent && pair.sigma != MtzHeader::kAbsent) {
      header.intensities.push_back(pair);
    }
  }
  if (header.intensities.empty()) return lacks("IPR and SIGIPR, or I and SIGI", "");
  header.isym = mtz.Find("M/ISYM");
  if (header.isym == MtzHeader::kAbsent) {
    const auto typed = std::ranges::find(mtz.columns, 'Y', &MtzFile::Column::type);
    if (typed != mtz.columns.end()) header.isym = static_cast<int>(typed - mtz.columns.begin());
  }
  header.fraction = mtz.Find("FRACTIONCALC");
  header.mpart = mtz.Find("MPART");
  header.flag = mtz.Find("FLAG");
  if (header.isym == MtzHeader::kAbsent) {
    header.file.notes.emplace_back(
        "it has no M/ISYM column, so its rows are taken as fulls with their measured indices");
  }
  header.file.may_have_parts =
      header.isym != MtzHeader::kAbsent &&
      (header.fraction != MtzHeader::kAbsent || header.mpart != MtzHeader::kAbsent);
  return absl::OkStatus();
}

void ReadBatches(const MtzFile& mtz, MtzHeader& header) {
  std::map<int, double> wavelengths;  // Of the datasets that have batches.
  for (const MtzFile::Batch& batch : mtz.batches) {
    const bool sane = std::fabs(batch.phi_start) < 1e6 && std::fabs(batch.phi_end) < 1e6;
    header.batches[batch.number] = {batch.dataset, sane ? batch.phi_start : 0.0,
                                    sane ? batch.phi_end : 0.0};
    header.file.has_angles |= sane && batch.phi_start != batch.phi_end;
    wavelengths.try_emplace(batch.dataset, batch.wavelength);
  }
  const bool none_known = std::ranges::none_of(
      mtz.datasets, [&](const MtzFile::Dataset& set) { return wavelengths.contains(set.id); });
  for (const MtzFile::Dataset& set : mtz.datasets) {
    if (set.wavelength > 0 && (none_known || wavelengths.contains(set.id))) {
      wavelengths[set.id] = set.wavelength;
    }
  }
  for (const auto& [dataset, wavelength] : wavelengths) {
    if (wavelength > 0 && wavelength < 1000) header.file.wavelengths.push_back(wavelength);
  }
}

}  // namespace

absl::StatusOr<MtzHeader> ReadMtzHeader(const File& file) {
  HEARTH_ASSIGN_OR_RETURN(const MtzFile mtz, crystal::ReadMtzFile(file));
  MtzHeader header{.file = {.space_group = mtz.space_group, .rows = mtz.rows},
                   .swap_bytes = mtz.swap_bytes,
                   .missing_value = mtz.missing_value,
                   .to_measured = mtz.inverse_rotations};
  HEARTH_RETURN_IF_ERROR(FindColumns(mtz, header));
  if (mtz.rows == 0) return absl::InvalidArgumentError("it is empty: NCOL gives 0 rows");
  const std::optional<Cell>& cell = mtz.columns[header.intensities[0].intensity].cell;
  if (!cell) return absl::InvalidArgumentError("its CELL record is missing or empty");
  HEARTH_RETURN_IF_ERROR(CheckCell(*cell));
  header.file.cell = *cell;
  ReadBatches(mtz, header);
  return header;
}

}  // namespace hearth::merge
