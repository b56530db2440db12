#ifndef KERNELS_DIFFUSE_REFLECTIONS_H_
#define KERNELS_DIFFUSE_REFLECTIONS_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/device/fft.h"
#include "kernels/device/stream.h"
#include "kernels/diffuse/crystal.h"
#include "kernels/diffuse/spectrum.h"

namespace hearth::diffuse {

// A list of reflections on the device, with the tables that collapse a spectrum onto it. It does
// not depend on the atoms, and is immutable, so jobs may share it.
struct Reflections {
  Crystal crystal;
  Buffer<Miller> indices;

  // Just holds every symmetry mate of the list.
  SpectrumLayout layout;
  // Operators that differ only by centring share a mate.
  int32_t mates = 0;
  // [reflection][mate]: its row times kLanes plus its lane, and a code for its phase factor.
  Buffer<uint32_t> places;
  Buffer<uint8_t> phases;
  Buffer<Complex> phase_factors;

  int64_t size() const { return indices.size(); }
  int64_t bytes() const;
};

// The list may be in any order, though sorted by h, k and l is fastest. Fails with INVALID_ARGUMENT
// if it is empty or too fine for any grid, or if the cell is not valid.
absl::StatusOr<Reflections> MakeReflections(Stream& stream, const Crystal& crystal,
                                            std::span<const Miller> indices);

// F(hkl) = the sum over operators of exp(2 pi i hkl . translation) G(rotation^T hkl).
void Collapse(Stream& stream, const Reflections& reflections,
              DeviceSpan<const SpectrumRow> spectrum, DeviceSpan<Complex> f);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_REFLECTIONS_H_
