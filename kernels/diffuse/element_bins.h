#ifndef KERNELS_DIFFUSE_ELEMENT_BINS_H_
#define KERNELS_DIFFUSE_ELEMENT_BINS_H_

// What the tuned forms of AddElements share.

#include "kernels/diffuse/elements.h"

namespace hearth::diffuse {

// One grid's atoms, sorted by the bin that holds the first of their points.
struct BinnedAtoms {
  GridShape shape;
  GridShape bins;                    // Along each axis, as even in size as they can be.
  DeviceSpan<const int32_t> starts;  // In `order`, of each bin in C order, and of the end.
  DeviceSpan<const int32_t> order;   // Indices into the next two.
  DeviceSpan<const int32_t> atoms;
  DeviceSpan<const float> weights;
  DeviceSpan<const Fractional> places;
};

// The CPU's bins are one point thick along x, and whole along y.
void AddBinnedWithSimd(Stream& stream, const Window& window, const BinnedAtoms& binned,
                       const SpectrumLayout& layout, const GridTerm& term,
                       DeviceSpan<SpectrumRow> spectrum);

// What that keeps for each atom.
struct AtomPoints {
  std::array<float, Window::kPoints> x;  // With the atom's weight.
  std::array<float, Window::kPoints> y;
  std::array<float, Window::kPoints> z;
  int32_t first_y;
  int32_t first_z;
};

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_ELEMENT_BINS_H_
