#ifndef KERNELS_REION_VELOCITY_H_
#define KERNELS_REION_VELOCITY_H_

// What peculiar velocities do to the 21-cm signal of a coeval box. lightcone.h does the same along
// a cone. Fields have box.cells() values, and velocities are in comoving Mpc/s.

#include "kernels/device/stream.h"
#include "kernels/reion/cosmology.h"
#include "kernels/reion/parameters.h"

namespace hearth::reion {

// The brightness temperature with the gradient of the velocity along the line of sight (Mao et al.
// 2012, MNRAS 422, 926). `optical_depth` is tau_21. Without a spin temperature it is empty, the gas
// is taken to be thin, and (dv/dr) / H is clipped to +-`max_gradient`.
Buffer<float> ApplyVelocityGradient(Stream& stream, const Cosmology& cosmology, const Box& box,
                                    double redshift, DeviceSpan<const float> brightness,
                                    DeviceSpan<const float> optical_depth,
                                    DeviceSpan<const float> velocity_z, double max_gradient);

// `field` in redshift space: each quarter of a cell moves by v / H along the periodic line of sight
// (Greig & Mesinger 2018, MNRAS 477, 3217).
Buffer<float> ShiftToRedshiftSpace(Stream& stream, const Cosmology& cosmology, const Box& box,
                                   double redshift, DeviceSpan<const float> field,
                                   DeviceSpan<const float> velocity_z);

}  // namespace hearth::reion

#endif  // KERNELS_REION_VELOCITY_H_
