#include <fcntl.h>

#include <cmath>
#include <complex>
#include <numbers>

#include "absl/strings/str_format.h"
#include "kernels/device/math.h"
#include "server/workloads/diffuse/formats/reflection_files.h"
#include "server/workloads/diffuse/workload.h"

namespace hearth::diffuse {
namespace {

// Enough, in a cell that is large enough, for several of a GPU's tiles and batches.
constexpr int kAtoms = 400;
constexpr double kLimit = 1e-4;

// A PDB file of carbon, nitrogen and oxygen at random, which move a little from model to model.
std::string RandomModels(int models, bool anisotropic) {
  std::string text = "CRYST1   34.000   18.000   19.000  90.00 100.00  90.00 P 1 21 1\n";
  const auto random = [](uint64_t seed) { return static_cast<double>(Mix(seed) % 1000) / 1000; };
  for (int model = 1; model <= models; ++model) {
    absl::StrAppendFormat(&text, "MODEL     %4d\n", model);
    for (int i = 1; i <= kAtoms; ++i) {
      const char element = "CNO"[i % 3];
      const std::string label = absl::StrFormat("%5d  %c   UNK A%4d ", i, element, i);
      absl::StrAppendFormat(&text, "ATOM  %s   ", label);
      for (int axis = 0; axis < 3; ++axis) {
        absl::StrAppendFormat(&text, "%8.3f",
                              34 * random(3 * i + axis) + random(10'000 * model + 3 * i + axis));
      }
      absl::StrAppendFormat(&text, "  1.00%6.2f           %c\n", 7.0 + 2 * (i % 24), element);
      if (!anisotropic || i % 2 == 0) continue;
      absl::StrAppendFormat(&text, "ANISOU%s %7d   2000   3000    300   -200    100       %c\n",
                            label, 1000 + 100 * (i % 24), element);
    }
    text += "ENDMDL\n";
  }
  return text + "END\n";
}

absl::StatusOr<formats::ReflectionFile> Compute(const RunJob& run, v1::JobSpec spec,
                                                v1::Scattering::Method method,
                                                const std::string& folder) {
  v1::Scattering& options = *(spec.has_sfcalc() ? spec.mutable_sfcalc()->mutable_scattering()
                                                : spec.mutable_diffuse()->mutable_scattering());
  options.set_d_min(2.5);
  options.set_method(method);
  HEARTH_ASSIGN_OR_RETURN(const v1::Job job, run(std::move(spec), folder));
  HEARTH_ASSIGN_OR_RETURN(const File file,
                          File::Open(folder + "/" + job.outputs(0).name(), O_RDONLY));
  return formats::ReadReflections(file, [] { return absl::OkStatus(); });
}

// R of the complex F in the first two columns, or of the values in another column.
double Distance(const formats::ReflectionFile& found, const formats::ReflectionFile& exact,
                int column) {
  if (found.indices != exact.indices) return INFINITY;
  double error = 0;
  double total = 0;
  for (size_t i = 0; i < exact.indices.size(); ++i) {
    const auto value = [&](const formats::ReflectionFile& file) {
      const double phase = column == 0 ? file.values[1][i] * std::numbers::pi / 180 : 0;
      return double{file.values[column][i]} * std::polar(1.0, phase);
    };
    error += std::abs(value(found) - value(exact));
    total += std::abs(value(exact));
  }
  return error / total;
}

}  // namespace

absl::Status TestSfcalc(const RunJob& on_device, const RunJob& on_cpu, const std::string& folder,
                        v1::SelfTestResult& result) {
  v1::JobSpec spec;
  spec.mutable_sfcalc();
  spec.add_inputs()->set_name(folder + "/model.pdb");
  HEARTH_RETURN_IF_ERROR(WriteFile(spec.inputs(0).name(), RandomModels(1, /*anisotropic=*/true)));
  HEARTH_ASSIGN_OR_RETURN(const auto exact,
                          Compute(on_cpu, spec, v1::Scattering::DIRECT, folder + "/cpu"));
  HEARTH_ASSIGN_OR_RETURN(const auto direct,
                          Compute(on_device, spec, v1::Scattering::DIRECT, folder + "/direct"));
  HEARTH_ASSIGN_OR_RETURN(const auto fast,
                          Compute(on_device, spec, v1::Scattering::GAUSSIANS, folder + "/fast"));
  const double direct_r = Distance(direct, exact, 0);
  const double fast_r = Distance(fast, exact, 0);
  result.set_passed(fast_r <= kLimit && direct_r <= 1e-6);
  result.set_figures(absl::StrFormat(
      "R against the CPU's exact sum is %.1e by Gaussians (limit 1e-4) and %.1e directly (1e-6)",
      fast_r, direct_r));
  return absl::OkStatus();
}

absl::Status TestDiffuse(const RunJob& on_device, const RunJob& on_cpu, const std::string& folder,
                         v1::SelfTestResult& result) {
  v1::JobSpec spec;
  spec.mutable_diffuse()->add_trajectory_inputs(0);
  spec.add_inputs()->set_name(folder + "/models.pdb");
  HEARTH_RETURN_IF_ERROR(WriteFile(spec.inputs(0).name(), RandomModels(3, /*anisotropic=*/false)));
  HEARTH_ASSIGN_OR_RETURN(const auto exact,
                          Compute(on_cpu, spec, v1::Scattering::DIRECT, folder + "/cpu"));
  result.set_passed(true);
  for (const auto method : {v1::Scattering::ELEMENTS, v1::Scattering::GAUSSIANS}) {
    HEARTH_ASSIGN_OR_RETURN(const auto fast, Compute(on_device, spec, method, folder + "/fast"));
    const double mean_r = Distance(fast, exact, 0);
    const double diffuse_r = Distance(fast, exact, 3);
    result.set_passed(result.passed() && mean_r <= kLimit && diffuse_r <= kLimit);
    absl::StrAppendFormat(result.mutable_figures(), "by %s, R is %.1e for <F> and %.1e for ID; ",
                          method == v1::Scattering::ELEMENTS ? "elements" : "Gaussians", mean_r,
                          diffuse_r);
  }
  result.mutable_figures()->append("the limit against the CPU's exact sum is 1e-4");
  return absl::OkStatus();
}

}  // namespace hearth::diffuse
