#include "bench/tiled_crystal.h"

#include <fcntl.h>

#include <cmath>
#include <cstdint>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "server/workloads/diffuse/formats/trajectory.h"

namespace hearth::bench {
namespace {

namespace formats = diffuse::formats;

using Frames = std::vector<std::vector<float>>;

absl::StatusOr<Frames> ReadFrames(const std::string& path) {
  HEARTH_ASSIGN_OR_RETURN(File file, File::Open(path, O_RDONLY));
  HEARTH_ASSIGN_OR_RETURN(const auto trajectory,
                          formats::Trajectory::Open(std::move(file), absl::OkStatus));
  HEARTH_ASSIGN_OR_RETURN(const auto reader, trajectory->NewReader());
  Frames frames(trajectory->frames(), std::vector<float>(3 * trajectory->atoms()));
  for (int64_t frame = 0; frame < trajectory->frames(); ++frame) {
    HEARTH_RETURN_IF_ERROR(reader->Read(frame, frames[frame]).status());
  }
  return frames;
}

// One coordinate of every atom, rounded to what a PDB file can hold.
std::vector<float> Tile(const Frames& source, const std::array<int, 3>& tiles, int frame, int axis,
                        double edge) {
  std::vector<float> values;
  for (int tile = 0; tile < tiles[0] * tiles[1] * tiles[2]; ++tile) {
    const std::array<int, 3> place = {tile / tiles[2] / tiles[1], tile / tiles[2] % tiles[1],
                                      tile % tiles[2]};
    const std::vector<float>& xyz = source[(tile + frame) % source.size()];
    for (size_t i = axis; i < xyz.size(); i += 3) {
      values.push_back(static_cast<float>(std::round(1e3 * (xyz[i] + place[axis] * edge)) / 1e3));
    }
  }
  return values;
}

// As Fortran writes it, with its length before and after.
void AppendRecord(const void* data, size_t bytes, std::string& file) {
  const auto length = static_cast<int32_t>(bytes);
  const std::string marker(reinterpret_cast<const char*>(&length), sizeof(length));
  file.append(marker).append(static_cast<const char*>(data), bytes).append(marker);
}

// CHARMM's form, with no cell.
std::string DcdHeader(int32_t frames, int32_t atoms) {
  struct {
    std::array<char, 4> magic = {'C', 'O', 'R', 'D'};
    std::array<int32_t, 20> control{};
  } first;
  first.control[0] = frames;
  first.control[2] = 1;    // Steps between frames.
  first.control[19] = 24;  // CHARMM's version.
  const struct {
    int32_t lines = 1;
    std::array<char, 80> text = {"A tiled crystal"};
  } title;
  std::string header;
  AppendRecord(&first, sizeof(first), header);
  AppendRecord(&title, sizeof(title), header);
  AppendRecord(&atoms, sizeof(atoms), header);
  return header;
}

}  // namespace

absl::Status WriteTiledCrystal(const std::string& pdb, const std::string& trajectory,
                               const std::array<int, 3>& tiles, int frames,
                               const std::string& stem) {
  HEARTH_ASSIGN_OR_RETURN(const Frames source, ReadFrames(trajectory));
  HEARTH_ASSIGN_OR_RETURN(const std::string text, ReadFile(pdb));
  std::array<double, 3> box{};
  std::vector<std::string> atoms;
  for (const auto& piece : absl::StrSplit(text, '\n')) {
    const std::string line(piece);
    if (line.starts_with("ATOM") || line.starts_with("HETATM")) atoms.push_back(line);
    if (!line.starts_with("CRYST1")) continue;
    for (int axis = 0; axis < 3; ++axis) box[axis] = std::stod(line.substr(6 + 9 * axis, 9));
  }
  if (3 * atoms.size() != source[0].size()) {
    return absl::InvalidArgumentError(pdb + " is not the topology of " + trajectory);
  }

  std::array<std::vector<float>, 3> first;
  for (int axis = 0; axis < 3; ++axis) first[axis] = Tile(source, tiles, 0, axis, box[axis]);
  std::string model = absl::StrFormat("CRYST1%9.3f%9.3f%9.3f  90.00  90.00  90.00 P 1\n",
                                      tiles[0] * box[0], tiles[1] * box[1], tiles[2] * box[2]);
  for (size_t i = 0; i < first[0].size(); ++i) {
    const std::string& line = atoms[i % atoms.size()];
    absl::StrAppendFormat(&model, "%s%8.3f%8.3f%8.3f%s\n", line.substr(0, 30), first[0][i],
                          first[1][i], first[2][i], line.substr(54));
  }
  HEARTH_RETURN_IF_ERROR(WriteFile(stem + ".pdb", model + "END\n"));

  std::string dcd = DcdHeader(frames, static_cast<int32_t>(first[0].size()));
  for (int record = 0; record < 3 * frames; ++record) {
    const std::vector<float> values = Tile(source, tiles, record / 3, record % 3, box[record % 3]);
    AppendRecord(values.data(), values.size() * sizeof(float), dcd);
  }
  return WriteFile(stem + ".dcd", dcd);
}

}  // namespace hearth::bench
