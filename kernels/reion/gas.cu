#include "kernels/device/reduce.cuh"
#include "kernels/reion/gas.h"

namespace hearth::reion {
namespace {

struct AddIonisedFraction {
  GasOf<const float*> gas;

  __host__ __device__ void operator()(int64_t cell, double& sum) const {
    const float poison = 0 * (gas.kinetic_temperature[cell] + gas.spin_temperature[cell]);
    sum += gas.ionised_fraction[cell] + poison;
  }
};

template <class Kernel>
void LaunchBestForm(Stream& stream, int64_t cells, const Kernel& kernel) {
#ifdef HEARTH_SIMT
  if (stream.kind() != DeviceKind::kCpu) return ForEach(stream, cells, kernel);
#endif
  LaunchWithSimd(stream, cells, kernel);
}

}  // namespace

void Launch(Stream& stream, int64_t cells, const GatherLight& kernel) {
  LaunchBestForm(stream, cells, kernel);
}

void Launch(Stream& stream, int64_t cells, const StartGas& kernel) {
  ForEach(stream, cells, kernel, /*cost=*/8);
}

void Launch(Stream& stream, int64_t cells, const AdvanceGas& kernel) {
  LaunchBestForm(stream, cells, kernel);
}

absl::StatusOr<double> MeanIonisedFraction(Stream& stream, int64_t cells, GasOf<const float*> gas) {
  absl::StatusOr<double> sum =
      stream.ElementToHost(Sum<double>(stream, cells, AddIonisedFraction{gas}));
  if (sum.ok()) *sum /= static_cast<double>(cells);
  return sum;
}

}  // namespace hearth::reion
