#include "server/workloads/merge/mtz_header.h"

#include <algorithm>
#include <exception>
#include <gemmi/mtz.hpp>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace hearth::merge {
namespace {

constexpr size_t kRecordBytes = 80;
constexpr size_t kMostColumns = 1000;

// The stream that gemmi reads headers from. gemmi takes the end of the file for the end of the
// headers, and trusts the count of batches, so this guards both.
class HeaderStream {
 public:
  HeaderStream(const File& file, int64_t size) : file_(file), size_(size) {}

  // NOLINTBEGIN(readability-identifier-naming): gemmi's names.
  bool seek(std::ptrdiff_t offset) {
    offset_ = offset;
    return offset >= MtzHeader::kTableOffset;
  }

  bool read(void* to, size_t count) {
    char* bytes = static_cast<char*>(to);
    if (file_.ReadAt(offset_, {bytes, count}).value_or(0) != count) {
      gemmi::fail("it is truncated at byte " + WithCommas(size_));
    }
    offset_ += static_cast<int64_t>(count);
    if (count == kRecordBytes && absl::StartsWithIgnoreCase({bytes, count}, "NCOL")) {
      CheckBatchCount(std::string(bytes, count));
    }
    return true;
  }

  static std::string read_rest() { return {}; }
  // NOLINTEND(readability-identifier-naming)

 private:
  void CheckBatchCount(const std::string& record) const {
    char* next = nullptr;
    std::strtoll(record.c_str() + 4, &next, 10);
    std::strtoll(next, &next, 10);
    const int64_t batches = std::strtoll(next, nullptr, 10);
    if (batches > kMaxFrames || batches * static_cast<int64_t>(kRecordBytes) > size_) {
      gemmi::fail("its NCOL record counts more batches than it can hold");
    }
  }

  const File& file_;
  int64_t size_;
  int64_t offset_ = 0;
};

int FindColumn(const gemmi::Mtz& mtz, const char* label) {
  for (const gemmi::Mtz::Column& column : mtz.columns) {
    if (absl::EqualsIgnoreCase(column.label, label)) return static_cast<int>(column.idx);
  }
  return MtzHeader::kAbsent;
}

absl::Status FindColumns(const gemmi::Mtz& mtz, MtzHeader& header) {
  const auto lacks = [&](const char* what, const char* advice) {
    const std::string labels = absl::StrJoin(
        mtz.columns, " ",
        [](std::string* out, const gemmi::Mtz::Column& column) { out->append(column.label); });
    return absl::InvalidArgumentError(absl::StrCat("it has no ", what, advice, " (its columns are ",
                                                   Printable(labels.substr(0, 200)), ")"));
  };
  if (FindColumn(mtz, "H") != 0 || FindColumn(mtz, "K") != 1 || FindColumn(mtz, "L") != 2) {
    return lacks("H, K and L as its first columns", "");
  }
  header.columns = static_cast<int>(mtz.columns.size());
  header.batch = FindColumn(mtz, "BATCH");
  if (header.batch == MtzHeader::kAbsent) {
    return lacks("BATCH column", ", so it is merged already; pass the unmerged file");
  }
  for (const auto& [intensity, sigma] :
       {std::pair("IPR", "SIGIPR"), std::pair("I", "SIGI"), std::pair("IOBS", "SIGIOBS")}) {
    const MtzHeader::IntensityColumns pair{FindColumn(mtz, intensity), FindColumn(mtz, sigma)};
    if (pair.intensity != MtzHeader::kAbsent && pair.sigma != MtzHeader::kAbsent) {
      header.intensities.push_back(pair);
    }
  }
  if (header.intensities.empty()) return lacks("IPR and SIGIPR, or I and SIGI", "");
  header.isym = FindColumn(mtz, "M/ISYM");
  if (header.isym == MtzHeader::kAbsent) {
    const std::vector<int> typed = mtz.positions_of_columns_with_type('Y');
    if (!typed.empty()) header.isym = typed[0];
  }
  header.fraction = FindColumn(mtz, "FRACTIONCALC");
  header.mpart = FindColumn(mtz, "MPART");
  header.flag = FindColumn(mtz, "FLAG");
  if (header.isym == MtzHeader::kAbsent) {
    header.file.notes.emplace_back(
        "it has no M/ISYM column, so its rows are taken as fulls with their measured indices");
  }
  header.file.may_have_parts =
      header.isym != MtzHeader::kAbsent &&
      (header.fraction != MtzHeader::kAbsent || header.mpart != MtzHeader::kAbsent);
  return absl::OkStatus();
}

absl::Status ReadSymmetry(const gemmi::Mtz& mtz, MtzHeader& header) {
  // The operators are exact where a name such as "R 3" is not.
  const gemmi::SpaceGroup* group =
      mtz.symops.empty()
          ? nullptr
          : gemmi::find_spacegroup_by_ops(gemmi::split_centering_vectors(mtz.symops));
  if (group == nullptr) group = mtz.spacegroup;
  if (group != nullptr) header.file.space_group = group->xhm();

  std::vector<gemmi::Op> operators = mtz.symops;
  if (operators.empty() && group != nullptr) operators = group->operations().sym_ops;
  if (operators.empty()) operators = {gemmi::Op::identity()};
  for (const gemmi::Op& op : operators) {
    constexpr int kOne = gemmi::Op::DEN;
    const bool sound = std::ranges::all_of(op.rot, [](const std::array<int, 3>& row) {
      return std::ranges::all_of(row, [](int x) { return x == 0 || x == kOne || x == -kOne; });
    });
    if (!sound || std::abs(op.det_rot()) != kOne * kOne * kOne) {
      return absl::InvalidArgumentError(absl::StrCat("SYMM record ", header.to_measured.size() + 1,
                                                     " is not a symmetry operation"));
    }
    const gemmi::Op inverse = op.inverse();
    Rotation& rotation = header.to_measured.emplace_back();
    for (int i = 0; i < 9; ++i)
      rotation.m[i] = static_cast<int8_t>(inverse.rot[i / 3][i % 3] / kOne);
  }
  return absl::OkStatus();
}

void ReadBatches(gemmi::Mtz& mtz, MtzHeader& header) {
  std::map<int, double> wavelengths;  // Of the datasets that have batches.
  for (gemmi::Mtz::Batch& batch : mtz.batches) {
    if (batch.ints.size() < 29 || batch.floats.size() < 156) continue;
    if (header.swap_bytes) {
      for (int& word : batch.ints) gemmi::swap_four_bytes(&word);
      for (float& word : batch.floats) gemmi::swap_four_bytes(&word);
    }
    const bool sane = std::fabs(batch.phi_start()) < 1e6 && std::fabs(batch.phi_end()) < 1e6;
    header.batches[batch.number] = {batch.dataset_id(), sane ? batch.phi_start() : 0.0,
                                    sane ? batch.phi_end() : 0.0};
    header.file.has_angles |= sane && batch.phi_start() != batch.phi_end();
    wavelengths.try_emplace(batch.dataset_id(), batch.wavelength());
  }
  const bool none_known = std::ranges::none_of(
      mtz.datasets, [&](const gemmi::Mtz::Dataset& set) { return wavelengths.contains(set.id); });
  for (const gemmi::Mtz::Dataset& set : mtz.datasets) {
    if (set.wavelength > 0 && (none_known || wavelengths.contains(set.id))) {
      wavelengths[set.id] = set.wavelength;
    }
  }
  for (const auto& [dataset, wavelength] : wavelengths) {
    if (wavelength > 0 && wavelength < 1000) header.file.wavelengths.push_back(wavelength);
  }
}

absl::Status ReadCell(const gemmi::Mtz& mtz, MtzHeader& header) {
  const auto as_cell = [](const gemmi::UnitCell& cell) {
    return Cell{cell.a, cell.b, cell.c, cell.alpha, cell.beta, cell.gamma};
  };
  if (mtz.cell.is_crystal()) HEARTH_RETURN_IF_ERROR(CheckCell(as_cell(mtz.cell)));
  const gemmi::UnitCell& cell =
      mtz.get_cell(mtz.columns[header.intensities[0].intensity].dataset_id);
  if (!cell.is_crystal()) return absl::InvalidArgumentError("its CELL record is missing or empty");
  header.file.cell = as_cell(cell);
  return CheckCell(header.file.cell);
}

absl::StatusOr<MtzHeader> Interpret(gemmi::Mtz& mtz) {
  MtzHeader header{.swap_bytes = !mtz.same_byte_order, .missing_value = mtz.valm};
  header.file.rows = mtz.nreflections;
  const int64_t table_bytes = 4 * header.file.rows * std::ssize(mtz.columns);
  if (mtz.nreflections < 0 || mtz.columns.size() > kMostColumns ||
      MtzHeader::kTableOffset + table_bytes != 4 * (mtz.header_offset - 1)) {
    return absl::InvalidArgumentError(
        absl::StrCat("its NCOL record gives ", WithCommas(mtz.nreflections), " rows of ",
                     mtz.columns.size(), " columns, which is not what it holds; it is damaged"));
  }
  HEARTH_RETURN_IF_ERROR(FindColumns(mtz, header));
  if (mtz.nreflections == 0) return absl::InvalidArgumentError("it is empty: NCOL gives 0 rows");
  HEARTH_RETURN_IF_ERROR(ReadCell(mtz, header));
  HEARTH_RETURN_IF_ERROR(ReadSymmetry(mtz, header));
  ReadBatches(mtz, header);
  return header;
}

}  // namespace

absl::StatusOr<MtzHeader> ReadMtzHeader(const File& file) {
  HEARTH_ASSIGN_OR_RETURN(const int64_t size, file.Size());
  try {
    gemmi::Mtz mtz;
    HeaderStream stream(file, size);
    mtz.read_first_bytes(stream);
    if (mtz.header_offset < 1 || mtz.header_offset > size / 4) {
      gemmi::fail("it is truncated at byte " + WithCommas(size) + ", before its header");
    }
    mtz.read_main_headers(stream);
    mtz.read_history_and_batch_headers(stream);
    mtz.setup_spacegroup();
    return Interpret(mtz);
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError("the MTZ header cannot be read: " + Printable(error.what()) +
                                      "; copy or write the file again");
  }
}

}  // namespace hearth::merge
