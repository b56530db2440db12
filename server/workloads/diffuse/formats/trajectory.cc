#include "server/workloads/diffuse/formats/trajectory.h"

#include <cmath>

#include "base/status_macros.h"
#include "base/text.h"
#include "server/workloads/diffuse/formats/frame_sources.h"
#include "server/workloads/diffuse/formats/parsing.h"
#include "server/workloads/diffuse/formats/text_formats.h"

namespace hearth::diffuse::formats {
namespace {

// In angstroms. Beyond it a float cannot tell one atom from the next.
constexpr float kFarthest = 1e7F;

absl::StatusOr<FrameSource> OpenEnsemble(const File& file, Format format, Checkpoint checkpoint) {
  const bool is_pdb = format == Format::kPdb;
  HEARTH_ASSIGN_OR_RETURN(
      Ensemble found, is_pdb ? FindPdbModels(file, checkpoint) : FindCifModels(file, checkpoint));
  std::vector<ModelPlace>& models = found.models;
  if (models.empty()) {
    return Fault("it has no frames; a trajectory is XTC, TRR, DCD, Amber NetCDF, PDB or mmCIF");
  }
  FrameSource source{.atoms = models[0].atoms, .reader_bytes = 1 << 20};
  HEARTH_RETURN_IF_ERROR(CheckAtomCount(source.atoms));
  source.cut_short = !models.back().closed && models.back().atoms < source.atoms;
  if (source.cut_short) models.pop_back();
  source.cut_short |= found.cut_short;
  for (const ModelPlace& model : models) {
    if (model.atoms != source.atoms) {
      return Fault("frame ", source.frames, " has ", WithCommas(model.atoms),
                   " atoms but frame 0 has ", WithCommas(source.atoms),
                   "; keep only the atoms that every model has");
    }
    if (model.names != models[0].names) {
      return Fault("the atoms of frame ", source.frames, " differ in name or order from those of ",
                   "frame 0; every model must list the same atoms");
    }
    ++source.frames;
  }
  source.decoder = [&file, is_pdb, ensemble = std::make_shared<const Ensemble>(std::move(found))](
                       int64_t frame, std::span<float> xyz) -> absl::StatusOr<crystal::Matrix> {
    const ModelPlace& model = ensemble->models[frame];
    HEARTH_RETURN_IF_ERROR(is_pdb ? ReadPdbPositions(file, model, xyz)
                                  : ReadCifPositions(file, *ensemble, model, xyz));
    return model.cell ? crystal::Orthogonalisation(*model.cell) : crystal::Matrix{};
  };
  return source;
}

absl::StatusOr<FrameSource> OpenSource(const File& file, Format format, Checkpoint checkpoint) {
  if (format == Format::kXtc) return OpenXtc(file, checkpoint);
  if (format == Format::kTrr) return OpenTrr(file, checkpoint);
  if (format == Format::kDcd) return OpenDcd(file);
  if (format == Format::kNetCdf) return OpenNetCdf(file);
  if (format == Format::kPdb || format == Format::kCif)
    return OpenEnsemble(file, format, checkpoint);
  return Fault("its format is ", FormatName(format),
               ", but a trajectory is XTC, TRR, DCD, Amber NetCDF, PDB or mmCIF");
}

absl::Status CheckCoordinates(std::span<const float> xyz) {
  // Compared as integers, a NaN is larger than any number. Eight at a time lets it vectorise.
  const auto size = [](float x) { return std::bit_cast<int32_t>(x) & INT32_MAX; };
  const auto is_wild = [&](float x) { return size(x) > size(kFarthest); };
  std::array<int32_t, 8> wild{};
  size_t i = 0;
  for (; i + wild.size() <= xyz.size(); i += wild.size()) {
    for (size_t j = 0; j < wild.size(); ++j) wild[j] |= is_wild(xyz[i + j]) ? 1 : 0;
  }
  const std::span rest = xyz.subspan(wild == std::array<int32_t, 8>{} ? i : 0);
  const auto found = std::ranges::find_if(rest, is_wild);
  if (found == rest.end()) return absl::OkStatus();
  const int64_t atom = (&*found - xyz.data()) / 3 + 1;
  return Fault("atom ", WithCommas(atom), " has the coordinate ",
               std::isnan(*found) ? "NaN" : Concat(*found),
               "; the simulation failed or the file is damaged, so end the frame range before it");
}

// A box in another orientation, such as CHARMM's symmetric one, is turned with its atoms to the
// one that a cell implies.
Box TurnToStandard(const crystal::Matrix& edges, const crystal::Cell& cell, std::span<float> xyz) {
  if (edges[3] == 0 && edges[6] == 0 && edges[7] == 0) return edges;
  const crystal::Matrix standard = crystal::Orthogonalisation(cell);
  const crystal::Matrix inverse = crystal::Inverse(edges);
  crystal::Matrix r{};
  for (int n = 0; n < 27; ++n)
    r[n / 3] += standard[n / 9 * 3 + n % 3] * inverse[n % 3 * 3 + n / 3 % 3];
  for (; !xyz.empty(); xyz = xyz.subspan(3)) {
    const std::array<double, 3> p = {xyz[0], xyz[1], xyz[2]};
    for (int i = 0; i < 3; ++i) {
      xyz[i] = static_cast<float>(r[3 * i] * p[0] + r[3 * i + 1] * p[1] + r[3 * i + 2] * p[2]);
    }
  }
  return standard;
}

class CheckedReader final : public FrameReader {
 public:
  CheckedReader(const Trajectory& trajectory, Decoder decoder)
      : trajectory_(trajectory), decoder_(std::move(decoder)) {}

  absl::StatusOr<Box> Read(int64_t frame, std::span<float> xyz) override {
    if (std::ssize(xyz) != 3 * trajectory_.atoms()) {
      return absl::InternalError("the room for a frame of " + trajectory_.name() +
                                 " is the wrong size");
    }
    if (frame < 0 || frame >= trajectory_.frames()) {
      return Fault(trajectory_.name(), " has frames 0 to ", trajectory_.frames() - 1,
                   ", and no frame ", frame);
    }
    absl::StatusOr<Box> box = Decode(frame, xyz);
    if (box.ok()) return box;
    return At(Concat(trajectory_.name(), ": frame ", frame), box.status());
  }

 private:
  absl::StatusOr<Box> Decode(int64_t frame, std::span<float> xyz) {
    HEARTH_ASSIGN_OR_RETURN(const crystal::Matrix edges, decoder_(frame, xyz));
    HEARTH_RETURN_IF_ERROR(CheckCoordinates(xyz));
    const crystal::Cell cell = crystal::CellOf(edges);
    // A slab has an edge of zero, which is no cell either.
    if (std::ranges::count(std::span(cell).first(3), 0.0) > 0) return Box();
    HEARTH_ASSIGN_OR_RETURN(const auto real, CellOrNone(cell));
    return real ? TurnToStandard(edges, cell, xyz) : Box();
  }

  const Trajectory& trajectory_;
  Decoder decoder_;
};

class OpenTrajectory final : public Trajectory {
 public:
  OpenTrajectory(File file, Format format) : Trajectory(std::move(file), FormatName(format)) {}

  absl::Status Index(Format format, Checkpoint checkpoint) {
    HEARTH_ASSIGN_OR_RETURN(source_, OpenSource(file_, format, checkpoint));
    if (source_.frames == 0) {
      return Fault(source_.cut_short ? "it ends within its first frame; copy it again"
                                     : "it has no frame with positions");
    }
    atoms_ = source_.atoms;
    frames_ = source_.frames;
    for (const std::string& note : source_.notes) notes_.push_back(Concat(name(), ": ", note));
    if (source_.cut_short) {
      notes_.push_back(Concat(name(), " is truncated within frame ", frames_, ", so only the ",
                              WithCommas(frames_), " complete frames before it are used"));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<FrameReader>> NewReader() const override {
    return std::make_unique<CheckedReader>(*this, source_.decoder);
  }

  int64_t reader_bytes() const override { return source_.reader_bytes; }

 private:
  FrameSource source_;
};

}  // namespace

absl::Status DamagedFrame(int64_t frame, int64_t offset, const std::string& fault) {
  return Fault("frame ", frame, ", at byte ", offset, ", is damaged: ", fault,
               "; copy the file again",
               frame > 0 ? Concat(", or keep the frames before it with head -c ", offset) : "");
}

absl::Status CheckAtomCount(int64_t atoms) {
  if (atoms > 0 && atoms <= kMostAtoms) return absl::OkStatus();
  return Fault("it counts ", WithCommas(atoms), " atoms, and the limits are 1 and ",
               WithCommas(kMostAtoms));
}

absl::StatusOr<std::unique_ptr<Trajectory>> Trajectory::Open(File file, Checkpoint checkpoint) {
  HEARTH_ASSIGN_OR_RETURN(const Format format, InFile(file, Identify(file)));
  auto trajectory = std::make_unique<OpenTrajectory>(std::move(file), format);
  HEARTH_RETURN_IF_ERROR(At(trajectory->name(), trajectory->Index(format, checkpoint)));
  return trajectory;
}

absl::Status Trajectory::CheckMatches(const Structure& topology) const {
  if (atoms_ == std::ssize(topology.sites)) return absl::OkStatus();
  return Fault(name(), " has ", WithCommas(atoms_), " atoms in each frame but ", topology.name,
               " has ", WithCommas(std::ssize(topology.sites)),
               "; pass the topology that it was written from");
}

}  // namespace hearth::diffuse::formats
