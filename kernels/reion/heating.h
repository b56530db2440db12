#ifndef KERNELS_REION_HEATING_H_
#define KERNELS_REION_HEATING_H_

// The neutral gas's temperature, ionised fraction and spin temperature, under the X-rays and
// Lyman-alpha photons of Eulerian sources (Mesinger, Furlanetto & Cen 2011, MNRAS 411, 955).

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/device/stream.h"
#include "kernels/reion/parameters.h"

namespace hearth::reion {

class Cosmology;
struct Windows;

// The outer radii of the shells from which a cell is lit, in Mpc, rising.
std::vector<double> ShellRadii(const Box& box, const HeatingParameters& heating);

struct ThermalState {
  double redshift = 0;
  Buffer<float> ionised_fraction;     // x_e
  Buffer<float> kinetic_temperature;  // T_K, in K.
  Buffer<float> spin_temperature;     // T_S, in K.
  double mean_ionised_fraction = 0;

  int64_t bytes() const {
    return ionised_fraction.bytes() + kinetic_temperature.bytes() + spin_temperature.bytes();
  }
};

// Heats a box. It keeps references to its constructor's arguments, but for `box` and
// `astrophysics`, and a failure to construct it fails the stream.
class Heating {
 public:
  // `shells` holds the filter of `astrophysics.heating` at ShellRadii.
  Heating(Stream& stream, const Cosmology& cosmology, const Box& box,
          const Astrophysics& astrophysics, const Windows& shells);
  ~Heating();

  // The most device memory that a Heating and one Step hold, the result included.
  static int64_t PeakBytes(const Box& box, const HeatingParameters& heating);

  // The gas at `redshift`, where the overdensity is `density`. At or above
  // HeatingParameters::max_redshift, or with no `previous`, it is the gas that recombination left.
  // Otherwise it is one Euler step from `previous`, which lies at a higher redshift. `progress`
  // gets the fraction done. Waits for the stream.
  absl::StatusOr<ThermalState> Step(double redshift, DeviceSpan<const float> density,
                                    const ThermalState* previous,
                                    absl::FunctionRef<void(double)> progress);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// A ThermalState of one cell at the mean density.
struct MeanGas {
  double redshift = 0;
  double ionised_fraction = 0;
  double kinetic_temperature = 0;
  double spin_temperature = 0;
};

// Heats a uniform universe, on the host. It keeps a reference to `cosmology`.
class GlobalHeating {
 public:
  GlobalHeating(const Cosmology& cosmology, const Astrophysics& astrophysics);
  ~GlobalHeating();

  // As Heating::Step.
  absl::StatusOr<MeanGas> Step(double redshift, const MeanGas* previous);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hearth::reion

#endif  // KERNELS_REION_HEATING_H_
