#ifndef KERNELS_DIFFUSE_GAUSSIAN_BRICKS_CUH_
#define KERNELS_DIFFUSE_GAUSSIAN_BRICKS_CUH_

#include <array>
#include <cstdint>

#include "kernels/device/launch.cuh"
#include "kernels/diffuse/gaussian_blobs.h"
#include "kernels/diffuse/gaussian_terms.h"

#ifdef HEARTH_SIMT

namespace hearth::diffuse {

// A GPU's form of the spreading. A block is one warp and owns a brick of points, which it keeps in
// registers: each thread has one x and z, and every y. The warp tests the blobs of the nearby bins
// 32 at a time, stages those that touch the brick in shared memory, and adds them in their order.
//
// So results repeat with no atomics. An atom is wider than a brick, which makes gathering little
// more work than scattering. And sums in fixed point would need 64 bits here, because taking out
// the blur magnifies their rounding some hundred times.
struct GatherBricks {
  static constexpr int kX = 4;
  static constexpr int kY = 8;
  static constexpr int kZ = 8;
  static constexpr int kThreads = kX * kZ;

  using Sums = std::array<float, kY>;

  struct Staged {
    float x;  // From the atom to the brick's first point.
    float y;
    float z;
    int32_t count;
    std::array<BlobTerm, kMostGaussianTerms> terms;
  };

  Blobs from;
  DeviceSpan<float> cells;

  __host__ __device__ static GridShape Bricks(const GridShape& grid) {
    return {(grid.x + kX - 1) / kX, (grid.y + kY - 1) / kY, (grid.z + kZ - 1) / kZ};
  }

  __device__ void operator()(int64_t block) const {
    const GridShape& grid = from.grid;
    const GridShape& size = from.bins.size;
    const GridShape bricks = Bricks(grid);
    const int x = static_cast<int>(block / bricks.z / bricks.y) * kX;
    const int y = static_cast<int>(block / bricks.z % bricks.y) * kY;
    const int z = static_cast<int>(block % bricks.z) * kZ;

    // Each loop runs over a range of the infinite lattice, and steps to the start of the next bin.
    Sums sums{};
    const int last_x = x + kX - 1 + from.reach[0];
    for (int k = z - from.reach[2]; k < z + kZ + from.reach[2]; k = NextBin(k, grid.z, size.z)) {
      const int home_k = WrapPoint(k, grid.z);
      for (int j = y - from.reach[1]; j < y + kY + from.reach[1]; j = NextBin(j, grid.y, size.y)) {
        const int home_j = WrapPoint(j, grid.y);
        for (int i = x - from.reach[0]; i <= last_x; i = NextBin(i, grid.x, grid.x)) {
          const int home_i = WrapPoint(i, grid.x);
          const int last = std::min(home_i + last_x - i, grid.x - 1);
          AddBlobs(from.starts[from.bins.Of(home_i, home_j, home_k)],
                   from.starts[from.bins.Of(last, home_j, home_k) + 1],
                   {x - i + home_i, y - j + home_j, z - k + home_k}, sums);
        }
      }
    }

    const int own_x = x + static_cast<int>(threadIdx.x) / kZ;
    const int own_z = z + static_cast<int>(threadIdx.x) % kZ;
    if (own_x >= grid.x || own_z >= grid.z) return;
#pragma unroll
    for (int j = 0; j < kY; ++j) {
      if (y + j < grid.y) cells[(int64_t{own_x} * grid.y + y + j) * grid.z + own_z] = sums[j];
    }
  }

  __device__ static int NextBin(int point, int length, int size) {
    const int home = WrapPoint(point, length);
    return point + std::min(size - home % size, length - home);
  }

  // `corner` is the brick's first point, in the image that these blobs see.
  __device__ void AddBlobs(int begin, int end, const std::array<int, 3>& corner, Sums& sums) const {
    __shared__ std::array<Staged, kThreads> staged;
    const auto lane = static_cast<int>(threadIdx.x);
    for (int64_t first = begin; first < end; first += kThreads) {
      const int64_t index = std::min<int64_t>(first + lane, end - 1);
      const Blob& blob = from.blobs[index];
      const BlobTerm* terms = &from.terms[index * from.stride];
      const float x = static_cast<float>(corner[0] - blob.point[0]) - blob.offset[0];
      const float y = static_cast<float>(corner[1] - blob.point[1]) - blob.offset[1];
      const float z = static_cast<float>(corner[2] - blob.point[2]) - blob.offset[2];
      const bool touches = first + lane < end && Touches(blob, x, y, z);
      const unsigned touching = __ballot_sync(0xffffffff, touches);
      if (touching == 0) continue;
      if (touches) {
        Staged& slot = staged[__popc(touching & ((1U << lane) - 1))];
        slot.x = x;
        slot.y = y;
        slot.z = z;
        slot.count = blob.terms;
        for (int t = 0; t < blob.terms; ++t) slot.terms[t] = terms[t];
      }
      __syncwarp();
      for (int i = 0; i < __popc(touching); ++i) Add(staged[i], lane / kZ, lane % kZ, sums);
      __syncwarp();
    }
  }

  // Whether any of the blob's sections meets the brick. It may err towards yes.
  __device__ static bool Touches(const Blob& blob, float x, float y, float z) {
    constexpr float kHalfX = (kX - 1) / 2.0F;
    constexpr float kHalfY = (kY - 1) / 2.0F;
    constexpr float kHalfZ = (kZ - 1) / 2.0F;
    const float middle = x + kHalfX;
    const float nearest = fmaxf(fabsf(middle) - kHalfX, 0);
    if (!blob.Reaches(nearest)) return false;
    const float taper = blob.Taper(nearest);
    return fabsf(y + kHalfY - blob.y_by_x * middle) <=
               taper * blob.half_y + fabsf(blob.y_by_x) * kHalfX + kHalfY &&
           fabsf(z + kHalfZ - blob.z_by_x * middle) <=
               taper * blob.half_z + fabsf(blob.z_by_x) * kHalfX + kHalfZ;
  }

  __device__ static void Add(const Staged& atom, int i, int k, Sums& sums) {
    const float x = atom.x + static_cast<float>(i);
    const float y = atom.y;
    const float z = atom.z + static_cast<float>(k);
    for (int t = 0; t < atom.count; ++t) {
      const BlobTerm term = atom.terms[t];
      const BlobTerm::Line line = term.LineAt(x, z);
#pragma unroll
      for (int j = 0; j < kY; ++j) {
        sums[j] = fmaf(term.peak, line.At(y + static_cast<float>(j)), sums[j]);
      }
    }
  }
};

}  // namespace hearth::diffuse

#endif  // HEARTH_SIMT
#endif  // KERNELS_DIFFUSE_GAUSSIAN_BRICKS_CUH_
