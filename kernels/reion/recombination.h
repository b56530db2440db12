#ifndef KERNELS_REION_RECOMBINATION_H_
#define KERNELS_REION_RECOMBINATION_H_

// Recombinations in ionised gas that is clumped below the scale of a cell, and whose densest clumps
// shield themselves (Sobacchi & Mesinger 2014, MNRAS 440, 1662).

#include <vector>

#include "kernels/device/span.h"
#include "kernels/reion/cosmology.h"
#include "kernels/reion/float_math.h"

namespace hearth::reion {

// Reads the result of TabulateRecombinations, wherever it lies.
struct RecombinationRates {
  static constexpr int kRedshifts = 300;
  static constexpr double kRedshiftStep = 0.2;
  static constexpr int kColumns = 102;
  static constexpr double kLeastLogRate = -10;                 // ln Gamma_12.
  static constexpr double kLogRateStep = 0.24758718881340319;  // ln(20000) / 40

  DeviceSpan<const float> table;  // [redshift][column], the base-2 logarithm.

  // Recombinations per baryon in 1e15 s, under `gamma12` ionisations per 1e12 s. As in 21cmFAST,
  // the redshift is rounded to a row of the table, and there are none below its first column.
  __host__ __device__ float operator()(float redshift, float gamma12) const {
    constexpr auto kRowsPerRedshift = static_cast<float>(1 / kRedshiftStep);
    constexpr auto kColumnsPerOctave = static_cast<float>(0.6931471805599453 / kLogRateStep);
    constexpr auto kColumnOfOne = static_cast<float>(-kLeastLogRate / kLogRateStep);
    const int row = static_cast<int>(Clamp(redshift * kRowsPerRedshift + 0.5f, 0, kRedshifts - 1));
    const float position = Log2(gamma12) * kColumnsPerOctave + kColumnOfOne;
    const int column = static_cast<int>(Clamp(position, 1, kColumns - 3));
    const float t = Clamp(position - static_cast<float>(column), -1, 2);

    // Newton's form of the cubic through the columns at t = 0, 1, -1 and 2.
    const int index = row * kColumns + column;
    const float before = table[index] - table[index - 1];
    const float rise = table[index + 1] - table[index];
    const float after = table[index + 2] - table[index + 1];
    const float bend = 0.5f * (rise - before) + (t + 1) * (after - 2 * rise + before) * (1.0f / 6);
    const float rate = Exp2(table[index] + t * (rise + (t - 1) * bend));
    return (position < 0 ? 0.0f : 1.0f) * rate;
  }
};

// Takes a few milliseconds.
std::vector<float> TabulateRecombinations(const Cosmology& cosmology);

}  // namespace hearth::reion

#endif  // KERNELS_REION_RECOMBINATION_H_
