#ifndef KERNELS_REION_BRIGHTNESS_H_
#define KERNELS_REION_BRIGHTNESS_H_

#include <cmath>

#include "kernels/reion/parameters.h"

namespace hearth::reion {

// The 21-cm brightness temperature in mK of neutral gas at the mean density, if it is much hotter
// than the microwave background (Furlanetto, Oh & Briggs 2006, Physics Reports 433, 181).
inline double SaturatedBrightness(const CosmologyParameters& parameters, double redshift) {
  const double h_squared = parameters.h * parameters.h;
  return 27 * (parameters.omega_b * h_squared / 0.023) *
         std::sqrt(0.15 * (1 + redshift) / (10 * parameters.omega_m * h_squared));
}

}  // namespace hearth::reion

#endif  // KERNELS_REION_BRIGHTNESS_H_
