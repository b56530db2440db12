// The compiler vectorises the generator for each of Highway's targets.

#include <algorithm>
#include <array>

#include "kernels/device/cpu/parallel.h"
#include "kernels/reion/draw.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reion/draw_simd.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::reion::HWY_NAMESPACE {
namespace {

constexpr int kBlock = ModeLayout::kBlock;
constexpr int kRows = 8;  // Enough for the long chains of several vectors to overlap.

template <class T>
using Batch = std::array<T, size_t{kRows} * kBlock>;

__attribute__((flatten)) void DrawBatch(const DrawMode draw, int first_x, int y, int first_z) {
  const GridShape shape = draw.layout.shape();
  const int rows = std::min(kRows, shape.z - first_z);
  const int lanes = std::min(kBlock, shape.x - first_x);
  std::array<Batch<int>, 3> drawn{};
  Batch<float> re{};
  Batch<float> im{};
  for (int row = 0; row < rows; ++row) {
    for (int lane = 0; lane < lanes; ++lane) {
      const DrawMode::Pairing pair =
          draw.Pair({WaveAt(first_x + lane, shape.x), y, WaveAt(first_z + row, shape.z)});
      const int i = row * kBlock + lane;
      drawn[0][i] = pair.drawn.x;
      drawn[1][i] = pair.drawn.y;
      drawn[2][i] = pair.drawn.z;
      re[i] = pair.re;
      im[i] = pair.im;
    }
  }
  std::array<Batch<uint32_t>, 4> words;
  for (size_t i = 0; i < re.size(); ++i) {
    const RandomWords four = draw.Words(drawn[0][i], drawn[1][i], drawn[2][i]);
    for (int word = 0; word < 4; ++word) words[word][i] = four[word];
  }
  for (size_t i = 0; i < re.size(); ++i) {
    const std::array<double, 2> normal =
        NormalPair({words[0][i], words[1][i], words[2][i], words[3][i]});
    re[i] *= static_cast<float>(normal[0]);
    im[i] *= static_cast<float>(normal[1]);
  }
  for (int row = 0; row < rows; ++row) {
    float* to = &draw.modes[draw.layout.Place(first_x, y, first_z + row)];
    std::copy_n(&re[size_t{kBlock} * row], kBlock, to);
    std::copy_n(&im[size_t{kBlock} * row], kBlock, to + kBlock);
  }
}

void DrawPlane(const DrawMode& draw, int y) {
  const GridShape& shape = draw.layout.shape();
  for (int x = 0; x < shape.x; x += kBlock) {
    for (int z = 0; z < shape.z; z += kRows) DrawBatch(draw, x, y, z);
  }
}

}  // namespace
}  // namespace hearth::reion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::reion {

HWY_EXPORT(DrawPlane);

void DrawWithSimd(Stream& stream, const DrawMode& draw) {
  ParallelFor(stream, draw.layout.shape().y / 2 + 1, 1, [&](int64_t begin, int64_t end) {
    for (auto y = static_cast<int>(begin); y < end; ++y) HWY_DYNAMIC_DISPATCH(DrawPlane)(draw, y);
  });
}

}  // namespace hearth::reion
#endif
