#ifndef KERNELS_DEVICE_MODES_CUH_
#define KERNELS_DEVICE_MODES_CUH_

// Spectral methods that leave the order of the modes to the device. On the CPU that allows
// transforms several times faster than those of fft.h, with the weights folded in.

#include <cstdint>

#include "kernels/device/cpu/pencil_fft.h"
#include "kernels/device/fft.h"
#include "kernels/device/launch.cuh"
#include "kernels/device/mode_layout.h"

namespace hearth {

// Room for the modes, with any padding cleared.
inline Buffer<float> AllocateModes(Stream& stream, const ModeLayout& layout) {
  const bool padded = layout.pencils() && layout.shape().x % ModeLayout::kBlock != 0;
  return padded ? stream.AllocateZeros<float>(layout.floats())
                : stream.Allocate<float>(layout.floats());
}

namespace internal {

inline DeviceSpan<Complex> AsComplex(DeviceSpan<float> modes) {
  return {reinterpret_cast<Complex*>(modes.data()), modes.size() / 2};
}

template <class F>
struct VisitMode {
  GridShape shape;
  F f;

  __host__ __device__ void operator()(int64_t mode) const {
    const int64_t row = mode / shape.half_z();
    const auto x = static_cast<int>(row / shape.y);
    const auto y = static_cast<int>(row - int64_t{x} * shape.y);
    const auto z = static_cast<int>(mode - row * shape.half_z());
    f(Wave{WaveAt(x, shape.x), WaveAt(y, shape.y), z}, 2 * mode);
  }
};

// The arguments are copies, as in RunRange.
template <class F>
__attribute__((flatten)) void VisitPlane(const ModeLayout layout, const F f, int y) {
  const GridShape shape = layout.shape();
  for (int first = 0; first < shape.x; first += ModeLayout::kBlock) {
    const int count = std::min(ModeLayout::kBlock, shape.x - first);
    for (int z = 0; z < shape.z; ++z) {
      const int64_t place = layout.Place(first, y, z);
      for (int i = 0; i < count; ++i) {
        f(Wave{WaveAt(first + i, shape.x), y, WaveAt(z, shape.z)}, place + i);
      }
    }
  }
}

template <class W>
__attribute__((flatten)) void FillWeights(const W weight, Wave first, int count, float* row) {
  for (int i = 0; i < count; ++i) row[i] = weight(Wave{first.x + i, first.y, first.z});
}

template <class W>
struct WeighMode {
  ModeLayout layout;
  DeviceSpan<const float> modes;
  W weight;
  DeviceSpan<float> weighted;

  __host__ __device__ void operator()(Wave k, int64_t place) const {
    const GridShape& shape = layout.shape();
    const int x = IndexOfWave(k.x, shape.x);
    const int y = IndexOfWave(k.y, shape.y);
    Complex mode = layout.Read(modes, x, y, k.z);
    if (k.z == 0 || 2 * k.z == shape.z) {
      // A weight could raise the rounding of these planes above what InverseFft allows.
      const Complex mirror =
          layout.Read(modes, ModeLayout::Mirror(x, shape.x), ModeLayout::Mirror(y, shape.y), k.z);
      mode = {(mode.re + mirror.re) / 2, (mode.im - mirror.im) / 2};
    }
    if constexpr (W::kKind == WeightKind::kMirrored) k = {std::abs(k.x), std::abs(k.y), k.z};
    if constexpr (W::kKind == WeightKind::kImaginary) mode = {-mode.im, mode.re};
    const float w = weight(k);
    layout.Write(weighted, place, {w * mode.re, w * mode.im});
  }
};

}  // namespace internal

// Calls f(k, place) for each stored mode, in any order and at the same time. F is a struct with
//   __host__ __device__ void operator()(Wave k, int64_t place) const;
template <class F>
void ForEachMode(Stream& stream, const ModeLayout& layout, const F& f) {
  const GridShape& shape = layout.shape();
  if (!layout.pencils()) {
    return ForEach(stream, shape.modes(), internal::VisitMode<F>{shape, f}, /*cost=*/8);
  }
  ParallelFor(stream, shape.y / 2 + 1, internal::GrainFor(8 * shape.cells() / shape.y),
              [&](int64_t begin, int64_t end) {
                for (int64_t y = begin; y < end; ++y) {
                  internal::VisitPlane(layout, f, static_cast<int>(y));
                }
              });
}

// As ForwardFft.
inline Buffer<float> ToModes(Stream& stream, const ModeLayout& layout,
                             DeviceSpan<const float> cells) {
  Buffer<float> modes = AllocateModes(stream, layout);
  if (layout.pencils()) {
    cpu::ForwardPencils(stream, layout, cells, modes);
  } else {
    ForwardFft(stream, layout.shape(), cells, internal::AsComplex(modes));
  }
  return modes;
}

// The sum of weight(k) mode(k) exp(i k.x). `modes` is left as it is. W is a struct with
//   static constexpr WeightKind kKind = ...;
//   __host__ __device__ float operator()(Wave k) const;
// A mirrored weight may promise to be 0 wherever a component exceeds that of `band`, which saves
// the CPU work.
template <class W>
void FromModes(Stream& stream, const ModeLayout& layout, DeviceSpan<const float> modes,
               const W& weight, DeviceSpan<float> cells, const Wave& band = cpu::kEveryWave) {
  if (layout.pencils()) {
    const auto fill = [&weight](Wave first, int count, float* row) {
      internal::FillWeights(weight, first, count, row);
    };
    return cpu::InversePencils(stream, layout, modes, {W::kKind, band, fill}, cells);
  }
  Buffer<float> weighted = AllocateModes(stream, layout);
  const internal::WeighMode<W> weigh{layout, modes, weight, weighted};
  ForEach(stream, layout.shape().modes(),
          internal::VisitMode<internal::WeighMode<W>>{layout.shape(), weigh},
          /*cost=*/8);
  InverseFft(stream, layout.shape(), internal::AsComplex(weighted), cells);
}

struct UniformWeight {
  static constexpr WeightKind kKind = WeightKind::kMirrored;

  float value;

  __host__ __device__ float operator()(Wave /*k*/) const { return value; }
};

// For planning: the most that ToModes or FromModes holds while it runs, besides its result.
inline int64_t ModeScratchBytes(const GridShape& shape) {
  return shape.modes() * int64_t{sizeof(Complex)} + FftWorkBytes(shape);
}

}  // namespace hearth

#endif  // KERNELS_DEVICE_MODES_CUH_
