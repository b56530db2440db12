#ifndef KERNELS_MERGE_ROWS_H_
#define KERNELS_MERGE_ROWS_H_

#include <cstdint>
#include <vector>

#include "kernels/device/math.h"
#include "kernels/device/stream.h"
#include "kernels/merge/symmetry.h"

namespace hearth::merge {

constexpr int64_t kMaxRows = 1'000'000'000;
constexpr int kMaxFrames = 1'000'000;

// One image.
struct Frame {
  // Frames of one sweep are stored together, in order and with none missing.
  int32_t sweep = 0;
  float phi = 0;  // At its middle, in degrees. Never wrapped.
};

// How a row relates to the passage of its reflection through the Ewald sphere.
struct Part {
  static constexpr int kMaxCount = 127;

  uint16_t count : 7 = 0;   // Parts in the passage, or 0 if the file does not say.
  uint16_t number : 7 = 0;  // From 1.
  uint16_t whole : 1 = 0;   // The row is the entire passage.
  uint16_t flagged : 1 = 0;
};

// One measurement, corrected for Lorentz and polarisation factors.
struct Row {
  float intensity = 0;
  float sigma = 1;     // Positive.
  float fraction = 1;  // The part of the full intensity that is expected on this frame.
  int32_t frame = 0;   // Position among the frames.
  Miller index;        // As measured, not reduced by symmetry.
  Part part;
};
static_assert(sizeof(Row) == 24);

// A hash of everything in a row but its index and frame.
__host__ __device__ inline uint64_t HashOfValues(const Row& row) {
  const uint64_t measured =
      (uint64_t{BitCast<uint32_t>(row.intensity)} << 32) | BitCast<uint32_t>(row.sigma);
  const uint64_t part =
      (uint64_t{BitCast<uint32_t>(row.fraction)} << 32) | BitCast<uint16_t>(row.part);
  return Mix(Mix(measured) + part);
}

// The rows of one file, in the file's order.
struct Rows {
  Buffer<Row> rows;
  std::vector<Frame> frames;
  Miller index_limit;  // The largest |h|, |k| and |l|.
  bool has_parts = false;

  int64_t bytes() const { return rows.bytes(); }
};

// Every row must be within kMaxIndex, and one that is whole must have a fraction of 1 and no flag.
Rows UploadRows(Stream& stream, const std::vector<Row>& rows, std::vector<Frame> frames);

}  // namespace hearth::merge

#endif  // KERNELS_MERGE_ROWS_H_
