#ifndef BENCH_TILED_CRYSTAL_H_
#define BENCH_TILED_CRYSTAL_H_

#include <array>
#include <string>

#include "absl/status/status.h"

namespace hearth::bench {

// Makes a large crystal from the frames of a small simulation in a rectangular box. In frame f,
// tile t is the simulation's frame t + f, counting round, moved by whole boxes. Tiles count with z
// fastest. Writes `stem`.dcd, and `stem`.pdb with the first frame's coordinates.
absl::Status WriteTiledCrystal(const std::string& pdb, const std::string& trajectory,
                               const std::array<int, 3>& tiles, int frames,
                               const std::string& stem);

}  // namespace hearth::bench

#endif  // BENCH_TILED_CRYSTAL_H_
