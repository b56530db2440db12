#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "server/workloads/reion/workload.h"

namespace hearth::reion {
namespace {

// Small enough for the strict device, and it still launches nearly every kernel.
v1::JobSpec SmallLightcone() {
  v1::JobSpec spec;
  v1::ReionRequest& request = *spec.mutable_reion();
  request.set_product(v1::ReionRequest::LIGHTCONE);
  request.add_bases()->set_template_name("latest");
  for (const char* setting : {"HII_DIM=8", "DIM=16", "BOX_LEN=48", "R_BUBBLE_MAX=12", "N_STEP_TS=6",
                              "DELTA_R_HII_FACTOR=1.5", "Z_HEAT_MAX=20",
                              "node_redshifts=[20, 16, 13, 11, 9, 7.5, 6.5]"}) {
    request.add_settings(setting);
  }
  request.add_redshifts(8);
  request.add_redshifts(10);
  request.set_redshift_space(true);
  request.set_write_outputs(false);
  request.mutable_power()->set_chunk_slices(32);
  return spec;
}

// As a fraction of `scale`, or else of the largest trusted value. Infinite for a NaN.
double Difference(const google::protobuf::RepeatedField<double>& tested,
                  const google::protobuf::RepeatedField<double>& trusted, double scale = 0) {
  if (tested.size() != trusted.size() || trusted.empty()) return INFINITY;
  if (scale == 0) scale = std::ranges::max(trusted);
  double largest = 0;
  for (int i = 0; i < tested.size(); ++i) {
    const double difference = std::fabs(tested[i] - trusted[i]) / scale;
    if (std::isnan(difference)) return INFINITY;
    largest = std::max(largest, difference);
  }
  return largest;
}

}  // namespace

// The limits leave room for rounding to tip one of the 512 cells over the threshold of ionisation.
absl::Status SelfTest(const RunJob& on_device, const RunJob& on_cpu, const std::string& folder,
                      v1::SelfTestResult& result) {
  HEARTH_ASSIGN_OR_RETURN(const v1::Job device, on_device(SmallLightcone(), folder + "/device"));
  HEARTH_ASSIGN_OR_RETURN(const v1::Job cpu, on_cpu(SmallLightcone(), folder + "/cpu"));
  const v1::ReionHistory& tested = device.reion().history();
  const v1::ReionHistory& trusted = cpu.reion().history();
  const double neutral = Difference(tested.neutral_fraction(), trusted.neutral_fraction(), 1);
  const double brightness = Difference(tested.brightness_temp(), trusted.brightness_temp(), 1);
  double power = device.reion().spectra().empty() ? INFINITY : 0;
  for (int i = 0; i < device.reion().spectra_size(); ++i) {
    power = std::max(
        power, Difference(device.reion().spectra(i).delta2(), cpu.reion().spectra(i).delta2()));
  }
  // The model was fitted to Planck's 0.058 +- 0.012 (Park et al. 2019, MNRAS 484, 933).
  const double depth = device.reion().optical_depth();
  result.set_passed(neutral <= 2e-3 && brightness <= 0.1 && power <= 0.03 && depth >= 0.046 &&
                    depth <= 0.070);
  result.set_figures(absl::StrFormat(
      "neutral fraction within %.2g of the CPU (limit 0.002), brightness within %.2g mK (limit "
      "0.1), power within %.2g%% (limit 3), optical depth %.4f (limits 0.046 to 0.070)",
      neutral, brightness, 100 * power, depth));
  return absl::OkStatus();
}

}  // namespace hearth::reion
