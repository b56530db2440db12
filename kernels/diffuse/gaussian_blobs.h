#ifndef KERNELS_DIFFUSE_GAUSSIAN_BLOBS_H_
#define KERNELS_DIFFUSE_GAUSSIAN_BLOBS_H_

// The atoms of one level in one frame, as each form of the spreading reads them. Lengths are in
// steps of the grid, and x, y and z are measured from the atom.

#include <array>
#include <cmath>
#include <cstdint>

#include "kernels/device/fft.h"
#include "kernels/diffuse/spectrum.h"

namespace hearth::diffuse {

// A Gaussian, as one along x, times one along z given x, times one along y given both. Each factor
// is at most 1, whatever the cell and U.
struct BlobTerm {
  float peak;
  float xx;  // These three are negative, and for powers of 2.
  float zz;
  float yy;
  float z_by_x;  // How the centres move.
  float y_by_x;
  float y_by_z;

  // The term over its peak, along y.
  struct Line {
    float yy;
    float centre;
    float exponent;

    __host__ __device__ float At(float y) const {
      return exp2f(fmaf(yy * (y - centre), y - centre, exponent));
    }
  };

  __host__ __device__ Line LineAt(float x, float z) const {
    const float u = fmaf(-z_by_x, x, z);
    return {yy, fmaf(y_by_z, u, y_by_x * x), fmaf(zz * u, u, xx * x * x)};
  }
};

// An atom's place, and the ellipsoid outside which its terms may be left out.
struct Blob {
  std::array<int32_t, 3> point;  // The atom is at point + offset.
  std::array<float, 3> offset;
  float per_reach;  // The reciprocal of its reach along x.
  float half_y;     // Of the rectangle round its section at x = 0.
  float half_z;
  float y_by_x;  // How that moves.
  float z_by_x;
  int16_t terms;
  bool sheared;  // Whether any term has a y_by_z.

  __host__ __device__ bool Reaches(float x) const { return fabsf(x * per_reach) < 1; }

  // The size of the section at an x that it reaches, over that at 0.
  __host__ __device__ float Taper(float x) const {
    return sqrtf(1 - (x * per_reach) * (x * per_reach));
  }
};

// Boxes of points, numbered with x fastest and z slowest.
struct BlobBins {
  GridShape size;   // Of one.
  GridShape count;  // The last along an axis may be short.

  __host__ __device__ int64_t Of(int x, int y, int z) const {
    return (int64_t{z / size.z} * count.y + y / size.y) * count.x + x / size.x;
  }
};

struct Blobs {
  GridShape grid;
  BlobBins bins;
  std::array<int32_t, 3> reach;      // No blob touches a point further than this from its own.
  int32_t stride;                    // Terms for each blob.
  DeviceSpan<const int32_t> starts;  // The first blob of each bin, and the count.
  DeviceSpan<const Blob> blobs;
  DeviceSpan<const BlobTerm> terms;
};

// The index in [0, length) of the same point.
__host__ __device__ inline int WrapPoint(int index, int length) {
  if (static_cast<unsigned>(index) < static_cast<unsigned>(length)) return index;
  index %= length;
  return index < 0 ? index + length : index;
}

// The CPU's form. Sums the blobs on plane x, with rows along y. Their bins must be one point thick
// along x and span all of y. Returns false if none touches it.
bool FillPlaneWithBlobs(const Blobs& blobs, int x, const Plane& plane);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_GAUSSIAN_BLOBS_H_
