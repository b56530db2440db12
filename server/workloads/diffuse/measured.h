#ifndef SERVER_WORKLOADS_DIFFUSE_MEASURED_H_
#define SERVER_WORKLOADS_DIFFUSE_MEASURED_H_

#include <optional>
#include <string>
#include <vector>

#include "kernels/diffuse/frame_choice.h"
#include "kernels/diffuse/statistics.h"
#include "server/runtime/job_context.h"
#include "server/workloads/diffuse/formats/correlation.h"

namespace hearth::diffuse {

// The measured diffuse intensities that fall on a calculated list.
class Measured {
 public:
  // With `laue`, the anisotropic parts are compared too. Whatever would spoil a comparison fails
  // here, before any frame is computed.
  static absl::StatusOr<Measured> Read(JobContext& context, const std::string& digest,
                                       const crystal::Cell& cell, const crystal::SpaceGroup& group,
                                       const std::vector<crystal::Miller>& list,
                                       std::optional<crystal::SpaceGroup> laue);

  // In the list.
  const std::vector<int32_t>& positions() const { return positions_; }

  struct Comparison {
    formats::Correlation whole;
    std::optional<double> anisotropic;
  };

  absl::StatusOr<Comparison> Compare(Stream& stream, const Moments& moments) const;

  // Raises the anisotropic correlation if there is one, and else that of the intensities.
  absl::StatusOr<FrameChoice> Choose(JobContext& context, const FrameSamples& samples,
                                     std::vector<int32_t> frames) const;

 private:
  crystal::Cell cell_;
  std::optional<crystal::SpaceGroup> laue_;
  std::vector<int32_t> positions_;
  std::vector<crystal::Miller> indices_;
  formats::CommonData data_;  // Its positions are in `indices_`.
};

// The numbers below `frames` that the text in `excluded` does not list. At least two must be left.
absl::StatusOr<std::vector<int32_t>> FramesToOptimise(int64_t frames, const File* excluded);

// As GROMACS reads it, counting from 1.
absl::Status WriteFrameIndex(const std::string& path, const std::vector<int32_t>& frames);

}  // namespace hearth::diffuse

#endif  // SERVER_WORKLOADS_DIFFUSE_MEASURED_H_
