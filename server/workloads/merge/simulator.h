#ifndef SERVER_WORKLOADS_MERGE_SIMULATOR_H_
#define SERVER_WORKLOADS_MERGE_SIMULATOR_H_

// Rotation data with a known truth, for the demo, the tests, the self-test and the benchmark.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/workloads/merge/mtz_writer.h"

namespace hearth::merge {

// The defaults are the benchmark: tetragonal lysozyme, about 10^6 fulls.
struct SimulationOptions {
  int seed = 1;
  std::string space_group = "P 43 21 2";
  Cell cell = {79, 79, 38, 90, 90, 90};
  double d_min = 1.25;       // In angstroms.
  double wavelength = 0.98;  // In angstroms.
  int frames = 3600;
  double start = 0;   // In degrees.
  double step = 0.1;  // In degrees.
  // The standard deviation of the rocking curve, in degrees. At 0 every row is a full.
  double mosaicity = 0;

  double counts = 3000;     // The mean intensity at zero angle.
  double background = 50;   // The variance of a row with no signal.
  double wilson_b = 12;     // In square angstroms.
  double anomalous = 0.02;  // The standard deviation of (I(+) - I(-)) / I.
  // The true variance of a full is a^2 (sigma^2 + (b I)^2).
  double a = 1.2;
  double b = 0.03;
  double scale_drift = 0.2;    // The amplitude of a slow wave in ln G.
  double scale_jitter = 0.03;  // The standard deviation of ln G from frame to frame.
  double zingers = 1e-4;       // The fraction of passages that gain a large false signal.
};

struct TrueIntensity {
  Miller index;  // In the asymmetric unit.
  double plus = 0;
  double minus = 0;
};

struct Simulation {
  Crystal crystal;
  Sweep sweep;
  std::vector<Row> rows;
  std::vector<double> frame_scale;
  std::vector<TrueIntensity> truth;  // Sorted by h, k and l. Absent reflections are 0.

  absl::Status Write(const std::string& path) const {
    return WriteUnmergedMtz(path, crystal, sweep, rows);
  }
};

// Intensities follow Wilson's distributions, and each is recorded wherever the rotation takes it
// through the Ewald sphere. The same options give the same data.
absl::StatusOr<Simulation> Simulate(const SimulationOptions& options);

// The root mean square of (merged - truth) / sigma over I(+) and I(-), or the mean in a
// centrosymmetric group, after one overall scale is fitted. Honest sigmas give 1. NaN if a
// reflection is not among the truth.
double NormalisedError(const Simulation& simulation, std::span<const MergedReflection> merged);

}  // namespace hearth::merge

#endif  // SERVER_WORKLOADS_MERGE_SIMULATOR_H_
