#ifndef TESTS_SERVER_WORKLOADS_DIFFUSE_JOB_TEST_H_
#define TESTS_SERVER_WORKLOADS_DIFFUSE_JOB_TEST_H_

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <complex>
#include <memory>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/text_format.h"
#include "kernels/diffuse/form_factor_tables.h"
#include "server/worker/executor.h"
#include "server/workloads/diffuse/formats/reflection_files.h"
#include "tests/support/device_test.h"
#include "tests/support/files.h"

namespace hearth::diffuse {

inline constexpr double kTurn = 2 * std::numbers::pi;

struct Statistic {
  std::complex<double> f;
  double intensity = 0;
  double diffuse = 0;
};

// An MTZ file with an amplitude and a phase, and then perhaps two intensities.
struct Table {
  static Table Read(const std::string& path) {
    return {formats::ReadReflections(File::Open(path, O_RDONLY).value(), [] {
              return absl::OkStatus();
            }).value()};
  }

  size_t size() const { return file.indices.size(); }

  Statistic operator[](size_t row) const {
    Statistic value{std::polar<double>(file.values[0][row], file.values[1][row] * kTurn / 360)};
    if (file.values.size() == 4) value = {value.f, file.values[2][row], file.values[3][row]};
    return value;
  }

  // "FWT:F PHIFWT:P"
  std::string Columns() const {
    return absl::StrJoin(file.columns, " ", [](std::string* out, const formats::Column& column) {
      *out += column.label + ":" + column.type;
    });
  }

  formats::ReflectionFile file;
};

// Sums for R factors.
struct Distances {
  void Add(const Statistic& found, const Statistic& expected) {
    errors[0] += std::abs(found.f - expected.f);
    errors[1] += std::abs(found.intensity - expected.intensity);
    errors[2] += std::abs(found.diffuse - expected.diffuse);
    totals[0] += std::abs(expected.f);
    totals[1] += expected.intensity;
    totals[2] += expected.diffuse;
  }

  // Of F, and of the intensities if there are any.
  ::testing::AssertionResult AreBelow(double limit) const {
    for (int i = 0; i < (totals[1] == 0 ? 1 : 3); ++i) {
      if (errors[i] < limit * totals[i]) continue;
      return ::testing::AssertionFailure()
             << "R of quantity " << i << " is " << errors[i] / totals[i];
    }
    return ::testing::AssertionSuccess();
  }

  std::array<double, 3> errors = {};
  std::array<double, 3> totals = {};
};

inline Distances Between(const Table& found, const Table& expected) {
  EXPECT_TRUE(found.file.indices == expected.file.indices);
  Distances distances;
  for (size_t i = 0; i < std::min(found.size(), expected.size()); ++i) {
    distances.Add(found[i], expected[i]);
  }
  return distances;
}

struct Answer {
  std::unique_ptr<testing::TempFolder> folder = std::make_unique<testing::TempFolder>();
  v1::Job job;

  std::string Path(const std::string& name = "diffuse.mtz") const { return folder->Path(name); }
  Table Read(const std::string& name = "diffuse.mtz") const { return Table::Read(Path(name)); }
  std::string Warnings() const { return absl::StrJoin(job.report().warnings(), "\n"); }

  int64_t Count(const std::string& kind, bool hit) const {
    return std::ranges::count_if(job.report().resident(), [&](const v1::ResidentUse& use) {
      return use.kind() == kind && use.hit() == hit;
    });
  }

  // Everything that must repeat.
  std::string Bits() const {
    std::string bits = job.sfcalc().SerializeAsString() + job.diffuse().SerializeAsString();
    for (const v1::NamedBlob& output : job.outputs()) bits += ReadFile(Path(output.name())).value();
    return bits + Warnings();
  }
};

// `request` is a JobSpec in protobuf's text format.
inline v1::JobSpec SpecOf(const std::string& request, const std::vector<std::string>& paths) {
  v1::JobSpec spec;
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(request, &spec)) << request;
  for (const std::string& path : paths) spec.add_inputs()->set_name(path);
  return spec;
}

inline absl::StatusOr<Answer> RunOn(Executor& executor, const std::string& request,
                                    const std::vector<std::string>& paths) {
  Answer answer;
  HEARTH_ASSIGN_OR_RETURN(answer.job,
                          executor.RunFiles(SpecOf(request, paths), answer.folder->path()));
  return answer;
}

// A few atoms that move in a rectangular box, and their structure factors by the definition.
struct Ensemble {
  using Point = std::array<double, 3>;

  struct Atom {
    std::string name;
    std::string residue;
    std::string element;
    int number;  // Atomic. 0 for a virtual site.
    double b;
    double occupancy;
  };

  // Four residues and two four-site waters. Coordinates are multiples of 1/8, so that a PDB file
  // and a float both hold them exactly.
  explicit Ensemble(int frame_count, unsigned seed = 1) {
    for (int i = 0; i < 4; ++i) {
      atoms.push_back({"N", "GLY", "N", 7, 4.0 + i, 1});
      atoms.push_back({"CA", "GLY", "C", 6, 10.0 + 9 * i, 0.75});
      atoms.push_back({"O", "GLY", "O", 8, 20.0 - i, 1});
    }
    for (int i = 0; i < 2; ++i) {
      atoms.push_back({"OW", "HOH", "O", 8, 60, 0.5});
      atoms.push_back({"HW1", "HOH", "H", 1, 70, 0.5});
      atoms.push_back({"MW", "HOH", "", 0, 0, 1});
    }
    std::mt19937 random(seed);
    std::vector<Point> mean(atoms.size());
    for (Point& point : mean) {
      for (double& x : point) x = static_cast<double>(random() % 240) / 8 - 10;
    }
    frames.assign(frame_count, mean);
    for (auto& frame : frames) {
      for (Point& point : frame) {
        for (double& x : point) x += static_cast<double>(random() % 7) / 8;
      }
    }
  }

  // Of the frames in `chosen`, or of all.
  std::string Pdb(const std::vector<int>& chosen = {}) const {
    std::string text =
        absl::StrFormat("CRYST1%9.3f%9.3f%9.3f  90.00  90.00  90.00 P 1\n", box[0], box[1], box[2]);
    for (const int frame : Or(chosen)) {
      absl::StrAppendFormat(&text, "MODEL     %4d\n", frame + 1);
      for (size_t i = 0; i < atoms.size(); ++i) {
        const Atom& atom = atoms[i];
        const Point& r = frames[frame][i];
        absl::StrAppendFormat(&text, "ATOM  %5d  %-3s %3s A%4d    %8.3f%8.3f%8.3f%6.2f%6.2f%12s\n",
                              i + 1, atom.name, atom.residue, i / 3 + 1, r[0], r[1], r[2],
                              atom.occupancy, atom.b, atom.element);
      }
      text += "ENDMDL\n";
    }
    return text;
  }

  // In the box, and in P 1.
  std::complex<double> G(int frame, int h, int k, int l) const {
    const Point s = {h / box[0], k / box[1], l / box[2]};
    const double s_squared = s[0] * s[0] + s[1] * s[1] + s[2] * s[2];
    std::complex<double> sum;
    for (size_t i = 0; i < atoms.size(); ++i) {
      if (atoms[i].number == 0) continue;
      const Point& r = frames[frame][i];
      const double f = LookUpFormFactor(FormFactorTable::kIt92, atoms[i].number)->At(s_squared);
      sum += std::polar(f * atoms[i].occupancy * std::exp(-atoms[i].b * s_squared / 4),
                        kTurn * (s[0] * r[0] + s[1] * r[1] + s[2] * r[2]));
    }
    return sum;
  }

  // With every B and occupancy as a trajectory has them by default.
  Ensemble Unweighted() const {
    Ensemble plain = *this;
    for (Atom& atom : plain.atoms)
      atom = {atom.name, atom.residue, atom.element, atom.number, 0, 1};
    return plain;
  }

  template <class F>
  Statistic Average(const std::vector<int>& chosen, F f_of_frame) const {
    Statistic mean;
    const std::vector<int> used = Or(chosen);
    for (const int frame : used) {
      const std::complex<double> f = f_of_frame(frame);
      mean.f += f / static_cast<double>(used.size());
      mean.intensity += std::norm(f) / static_cast<double>(used.size());
    }
    mean.diffuse = mean.intensity - std::norm(mean.f);
    return mean;
  }

  Statistic At(crystal::Miller i, const std::vector<int>& chosen = {}) const {
    return Average(chosen, [&](int frame) { return G(frame, i.h, i.k, i.l); });
  }

  Distances From(const Table& table, const std::vector<int>& chosen = {}) const {
    Distances distances;
    for (size_t i = 0; i < table.size(); ++i)
      distances.Add(table[i], At(table.file.indices[i], chosen));
    return distances;
  }

  std::vector<int> Or(std::vector<int> chosen) const {
    if (!chosen.empty()) return chosen;
    for (int i = 0; i < std::ssize(frames); ++i) chosen.push_back(i);
    return chosen;
  }

  Point box = {12, 8, 9};
  std::vector<Atom> atoms;
  std::vector<std::vector<Point>> frames;
};

}  // namespace hearth::diffuse

#endif  // TESTS_SERVER_WORKLOADS_DIFFUSE_JOB_TEST_H_
