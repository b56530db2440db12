// A plane at a time, while it is in the cache. Lanes run along y, and an atom's terms are summed in
// registers, so that each row of its section is loaded and stored once.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "kernels/diffuse/gaussian_blobs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/diffuse/gaussians_simd.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/diffuse/exp2-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::diffuse::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<float, Plane::kOverhang>;
using Vector = hn::Vec<Tag>;
constexpr int kWidth = static_cast<int>(hn::MaxLanes(Tag()));

// Finding a section is a long chain of steps, and so is adding one. This many are found before any
// is added, so that the processor can overlap them.
constexpr int kBatch = 64;

HWY_INLINE Vector All(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector From(float first) { return All(first) + hn::Iota(Tag(), 0); }

// A plane whose rows wrap round.
struct Torus {
  float* values;
  int64_t stride;
  int64_t size;
  int columns;
  int rows;

  HWY_INLINE int64_t At(int column, int row) const {
    return WrapPoint(row, rows) * stride + WrapPoint(column, columns);
  }
  HWY_INLINE int64_t Next(int64_t at) const {
    return at + stride < size ? at + stride : at + stride - size;
  }
  HWY_INLINE int64_t Previous(int64_t at) const {
    return at >= stride ? at - stride : at - stride + size;
  }
};

// The rectangle of a plane that an atom covers.
struct Section {
  float x;  // From the atom to its first point.
  float y;
  float z;
  int column;  // Of that point. They may be outside the plane.
  int row;
  int vectors;
  int rows;
  const BlobTerm* terms;
  int16_t count;
  bool sheared;
};

// For terms that are a Gaussian along y times one along z.
template <int kTerms>
HWY_INLINE void AddUpright(const Torus& torus, const Section& section, const BlobTerm* terms) {
  constexpr float kLeast = -48;
  const Vector x = All(section.x);
  for (int done = 0; done < section.rows; done += kWidth) {
    HWY_ALIGN std::array<std::array<float, kWidth>, kTerms> heights;
    const Vector z = From(section.z + static_cast<float>(done));
#pragma GCC unroll 4
    for (int t = 0; t < kTerms; ++t) {
      const Vector u = hn::NegMulAdd(All(terms[t].z_by_x), x, z);
      const Vector exponent = hn::MulAdd(All(terms[t].zz) * u, u, All(terms[t].xx) * (x * x));
      hn::Store(All(terms[t].peak) * Exp2(exponent, kLeast), Tag(), heights[t].data());
    }
    const int rows = std::min(kWidth, section.rows - done);
    for (int across = 0; across < section.vectors * kWidth; across += kWidth) {
      std::array<Vector, kTerms> profiles;
      const Vector y = From(section.y + static_cast<float>(across));
#pragma GCC unroll 4
      for (int t = 0; t < kTerms; ++t) {
        const Vector v = hn::NegMulAdd(All(terms[t].y_by_x), x, y);
        profiles[t] = Exp2(All(terms[t].yy) * v * v, kLeast);
      }
      int64_t at = torus.At(section.column + across, section.row + done);
// Unrolled, it would shuffle each height out of a register.
#pragma GCC unroll 1
      for (int row = 0; row < rows; ++row, at = torus.Next(at)) {
        Vector sum = hn::LoadU(Tag(), torus.values + at);
        for (int t = 0; t < kTerms; ++t) sum = hn::MulAdd(All(heights[t][row]), profiles[t], sum);
        hn::StoreU(sum, Tag(), torus.values + at);
      }
    }
  }
}

// A sheared term's values are never below 2^kFloor, and may grow by 2^kMostGain from there.
constexpr float kFloor = -100;
constexpr float kMostGain = 70;

// For any terms. From one row to the next, a value changes by a ratio that itself changes by a
// constant ratio. It works outwards from the middle row, where the exponents round least.
template <int kTerms>
HWY_INLINE void AddSheared(const Torus& torus, const Section& section, const BlobTerm* terms) {
  using Vectors = std::array<Vector, kTerms>;
  const int middle = section.rows / 2;
  const Vector x = All(section.x);
  const Vector z = All(section.z + static_cast<float>(middle));
  for (int across = 0; across < section.vectors * kWidth; across += kWidth) {
    const Vector y = From(section.y + static_cast<float>(across));
    Vectors centres;
    Vectors bends;
    std::array<Vectors, 2> ratios;  // Going up, and going down.
#pragma GCC unroll 4
    for (int t = 0; t < kTerms; ++t) {
      const BlobTerm& term = terms[t];
      const Vector u = hn::NegMulAdd(All(term.z_by_x), x, z);
      const Vector v = hn::NegMulAdd(All(term.y_by_z), u, hn::NegMulAdd(All(term.y_by_x), x, y));
      const Vector along = All(term.zz) * u;
      const Vector athwart = All(term.yy) * v;
      const Vector exponent = hn::MulAdd(athwart, v, hn::MulAdd(along, u, All(term.xx) * (x * x)));
      const Vector half_slope = hn::NegMulAdd(All(term.y_by_z), athwart, along);
      const Vector curve = All(term.zz + term.yy * term.y_by_z * term.y_by_z);
      centres[t] = All(term.peak) * Exp2(exponent, kFloor);
      ratios[0][t] = Exp2(hn::MulAdd(All(2), half_slope, curve), kFloor);
      ratios[1][t] = Exp2(hn::NegMulAdd(All(2), half_slope, curve), kFloor);
      bends[t] = ratios[0][t] * ratios[1][t];
    }
    const int64_t start = torus.At(section.column + across, section.row + middle);
    Vector sum = hn::LoadU(Tag(), torus.values + start);
    for (int t = 0; t < kTerms; ++t) sum += centres[t];
    hn::StoreU(sum, Tag(), torus.values + start);
#pragma GCC unroll 2
    for (int side = 0; side < 2; ++side) {
      Vectors values = centres;
      int64_t at = start;
      for (int left = side == 0 ? section.rows - middle - 1 : middle; left > 0; --left) {
        at = side == 0 ? torus.Next(at) : torus.Previous(at);
        sum = hn::LoadU(Tag(), torus.values + at);
#pragma GCC unroll 4
        for (int t = 0; t < kTerms; ++t) {
          values[t] = hn::MulAdd(values[t], ratios[side][t], All(0x1p-110F));
          ratios[side][t] = hn::MulAdd(ratios[side][t], bends[t], All(0x1p-110F));
          sum += values[t];
        }
        hn::StoreU(sum, Tag(), torus.values + at);
      }
    }
  }
}

// Whether no lane grows by more than kMostGain on its way from the middle row.
HWY_INLINE bool GrowsLittle(const Section& section, const BlobTerm& term) {
  const float u = section.z + static_cast<float>(section.rows >> 1) - term.z_by_x * section.x;
  const float first = section.y - term.y_by_x * section.x - term.y_by_z * u;
  const float v = std::max(-first, first + static_cast<float>(section.vectors * kWidth - 1));
  const float half_slope = std::fabs(term.zz * u) + std::fabs(term.yy * term.y_by_z * v);
  return half_slope * half_slope < -kMostGain * (term.zz + term.yy * term.y_by_z * term.y_by_z);
}

template <int kTerms>
HWY_INLINE void AddTerms(const Torus& torus, const Section& section, const BlobTerm* terms) {
  if (!section.sheared) return AddUpright<kTerms>(torus, section, terms);

  // A long, slanting section is taken a row at a time.
  bool whole = true;
  for (int t = 0; t < kTerms; ++t) whole &= GrowsLittle(section, terms[t]);
  Section part = section;
  if (!whole) part.rows = 1;
  for (int done = 0; done < section.rows; done += part.rows) {
    part.row = section.row + done;
    part.z = section.z + static_cast<float>(done);
    AddSheared<kTerms>(torus, part, terms);
  }
}

HWY_NOINLINE void AddSections(const Torus torus, std::span<const Section> sections) {
  for (const Section& section : sections) {
    for (int done = 0; done < section.count; done += 4) {
      const BlobTerm* terms = section.terms + done;
      switch (section.count - done) {
        case 1:
          AddTerms<1>(torus, section, terms);
          break;
        case 2:
          AddTerms<2>(torus, section, terms);
          break;
        case 3:
          AddTerms<3>(torus, section, terms);
          break;
        default:
          AddTerms<4>(torus, section, terms);
      }
    }
  }
}

HWY_INLINE Section SectionOf(const Blob& blob, const BlobTerm* terms, float x) {
  const float taper = blob.Taper(x);
  const float centre_y = blob.offset[1] + blob.y_by_x * x;
  const float centre_z = blob.offset[2] + blob.z_by_x * x;
  const float first_z = std::ceil(centre_z - taper * blob.half_z);
  const float last_z = std::floor(centre_z + taper * blob.half_z);
  // The lanes that are to spare go equally to both sides.
  const int vectors = static_cast<int>(taper * blob.half_y * (2.0F / kWidth)) + 1;
  const float first_y = std::ceil(centre_y - static_cast<float>(vectors) * (kWidth / 2.0F));
  return {.x = x,
          .y = first_y - blob.offset[1],
          .z = first_z - blob.offset[2],
          .column = blob.point[1] + static_cast<int>(first_y),
          .row = blob.point[2] + static_cast<int>(first_z),
          .vectors = vectors,
          .rows = static_cast<int>(last_z - first_z) + 1,
          .terms = terms,
          .count = blob.terms,
          .sheared = blob.sheared};
}

bool FillPlane(const Blobs& blobs, int x, const Plane& plane) {
  const GridShape grid = blobs.grid;
  const Torus torus = {plane.values, plane.stride, plane.stride * grid.z, grid.y, grid.z};
  const int low = x - blobs.reach[0];
  const int high = x + blobs.reach[0];
  const auto distance = [&](int64_t i, int image) {
    const Blob& blob = blobs.blobs[i];
    return static_cast<float>(x - image - blob.point[0]) - blob.offset[0];
  };
  bool touched = false;
  for (int band = 0; band < blobs.bins.count.z; ++band) {
    const int32_t* starts = &blobs.starts[int64_t{band} * grid.x];
    for (int image = low - WrapPoint(low, grid.x); image <= high; image += grid.x) {
      const int32_t end = starts[std::min(high - image + 1, grid.x)];
      for (int32_t next = starts[std::max(low - image, 0)]; next < end;) {
        std::array<int32_t, kBatch> near;
        int count = 0;
        for (; next < end && count < kBatch; ++next) {
          near[count] = next;
          count += blobs.blobs[next].Reaches(distance(next, image)) ? 1 : 0;
        }
        std::array<Section, kBatch> sections;
        for (int k = 0; k < count; ++k) {
          const int64_t i = near[k];
          const BlobTerm* terms = &blobs.terms[i * blobs.stride];
          __builtin_prefetch(terms);
          __builtin_prefetch(terms + blobs.stride - 1);
          sections[k] = SectionOf(blobs.blobs[i], terms, distance(i, image));
        }
        AddSections(torus, std::span(sections).first(count));
        touched |= count > 0;
      }
    }
  }
  return touched;
}

}  // namespace
}  // namespace hearth::diffuse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::diffuse {

HWY_EXPORT(FillPlane);

bool FillPlaneWithBlobs(const Blobs& blobs, int x, const Plane& plane) {
  return HWY_DYNAMIC_DISPATCH(FillPlane)(blobs, x, plane);
}

}  // namespace hearth::diffuse
#endif
