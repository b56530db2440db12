#include "server/workloads/merge/mtz_writer.h"

#include <cstring>
#include <exception>
#include <gemmi/mtz.hpp>
#include <initializer_list>

namespace hearth::merge {
namespace {

struct ColumnSpec {
  const char* label;
  char type;
};

void AddColumns(gemmi::Mtz& mtz, std::initializer_list<ColumnSpec> columns) {
  for (const ColumnSpec& column : columns) mtz.add_column(column.label, column.type, -1, -1, false);
}

void Start(gemmi::Mtz& mtz, const Crystal& crystal, const char* title) {
  const auto [a, b, c, alpha, beta, gamma] = crystal.cell;
  mtz.title = title;
  mtz.spacegroup = gemmi::find_spacegroup_by_name(crystal.space_group.name);
  mtz.cell = gemmi::UnitCell(a, b, c, alpha, beta, gamma);
  mtz.add_base();
  gemmi::Mtz::Dataset& dataset = mtz.add_dataset("hearth");
  dataset.crystal_name = "crystal";
  dataset.dataset_name = "data";
  dataset.wavelength = crystal.wavelength;
}

absl::Status Write(const gemmi::Mtz& mtz, const std::string& path) {
  try {
    gemmi::fileptr_t file = gemmi::file_open(path.c_str(), "wbe");
    mtz.write_to_cstream(file.get());
    if (std::fclose(file.release()) == 0) return absl::OkStatus();
  } catch (const std::exception& error) {
    if (errno == 0) return absl::InternalError(error.what());
  }
  return absl::ErrnoToStatus(errno, "cannot write " + path);
}

}  // namespace

absl::Status WriteMergedMtz(const std::string& path, const Crystal& crystal,
                            std::span<const MergedReflection> reflections) {
  gemmi::Mtz mtz;
  Start(mtz, crystal, "Merged by hearth");
  mtz.sort_order = {1, 2, 3, 0, 0};
  // In the order of the fields of MergedReflection.
  AddColumns(mtz, {{"IMEAN", 'J'}, {"SIGIMEAN", 'Q'}, {"N", 'I'}});
  if (!crystal.space_group.centrosymmetric) {
    AddColumns(mtz, {{"I(+)", 'K'}, {"SIGI(+)", 'M'}, {"I(-)", 'K'}, {"SIGI(-)", 'M'}});
    AddColumns(mtz, {{"N(+)", 'I'}, {"N(-)", 'I'}});
  }
  const size_t columns = mtz.columns.size();
  mtz.nreflections = static_cast<int>(reflections.size());
  mtz.data.resize(columns * reflections.size());
  for (size_t i = 0; i < reflections.size(); ++i) {
    std::memcpy(&mtz.data[i * columns], &reflections[i], columns * sizeof(float));
  }
  return Write(mtz, path);
}

absl::Status WriteUnmergedMtz(const std::string& path, const Crystal& crystal, const Sweep& sweep,
                              std::span<const Row> rows) {
  gemmi::Mtz mtz;
  Start(mtz, crystal, "Simulated by hearth");
  AddColumns(mtz, {{"M/ISYM", 'Y'}, {"BATCH", 'B'}, {"I", 'J'}, {"SIGI", 'Q'}});
  AddColumns(mtz, {{"FRACTIONCALC", 'R'}, {"ROT", 'R'}, {"MPART", 'I'}, {"FLAG", 'I'}});
  const auto angle = [&](double frames) {
    return static_cast<float>(sweep.start + sweep.step * frames);
  };
  for (int frame = 0; frame < sweep.frames; ++frame) {
    gemmi::Mtz::Batch& batch = mtz.batches.emplace_back();
    batch.number = sweep.first_batch + frame;
    batch.set_cell(mtz.cell);
    batch.set_dataset_id(1);
    batch.set_wavelength(static_cast<float>(crystal.wavelength));
    for (int i = 0; i < 9; ++i) batch.floats[6 + i] = static_cast<float>(sweep.orientation[i]);
    batch.floats[36] = angle(frame);
    batch.floats[37] = angle(frame + 1);
  }

  gemmi::UnmergedHklMover mover(mtz.spacegroup);
  mtz.nreflections = static_cast<int>(rows.size());
  mtz.data.reserve(mtz.columns.size() * rows.size());
  for (const Row& row : rows) {
    gemmi::Miller index = {row.index.h, row.index.k, row.index.l};
    const int code = mover.move_to_asu(index) + (row.part.whole != 0 ? 0 : 256);
    for (const int value : {index[0], index[1], index[2], code, sweep.first_batch + row.frame}) {
      mtz.data.push_back(static_cast<float>(value));
    }
    mtz.data.insert(mtz.data.end(), {row.intensity, row.sigma, row.fraction, angle(row.frame + 0.5),
                                     static_cast<float>(100 * row.part.count + row.part.number),
                                     static_cast<float>(row.part.flagged)});
  }
  return Write(mtz, path);
}

}  // namespace hearth::merge
