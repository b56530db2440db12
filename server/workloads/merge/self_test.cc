#include "server/workloads/merge/self_test.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "server/workloads/merge/mtz_header.h"
#include "server/workloads/merge/simulator.h"
#include "server/workloads/merge/workload.h"

namespace hearth::merge {
namespace {

absl::StatusOr<std::vector<MergedReflection>> MergeWith(const RunJob& run, const std::string& input,
                                                        const std::string& folder) {
  v1::JobSpec spec;
  spec.add_inputs()->set_name(input);
  spec.mutable_merge()->set_model(v1::MergeRequest::PER_FRAME);
  spec.mutable_merge()->set_anomalous(true);
  HEARTH_ASSIGN_OR_RETURN(const v1::Job job, run(spec, folder));
  return ReadMergedRows(folder + "/" + kMergedName, job.merge().overall().n_unique());
}

}  // namespace

absl::StatusOr<std::vector<MergedReflection>> ReadMergedRows(const std::string& path,
                                                             int64_t count) {
  HEARTH_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  // The second word is the position of the header, in words from 1.
  int32_t header_word = 0;
  if (bytes.size() >= MtzHeader::kTableOffset) std::memcpy(&header_word, &bytes[4], 4);
  const int64_t table_bytes = 4 * (int64_t{header_word} - 1) - MtzHeader::kTableOffset;
  const size_t row_bytes = count > 0 && table_bytes > 0 ? table_bytes / count : 0;
  if (row_bytes == 0 || row_bytes > sizeof(MergedReflection) || table_bytes % count != 0 ||
      MtzHeader::kTableOffset + table_bytes > std::ssize(bytes)) {
    return absl::DataLossError(absl::StrFormat("%s does not hold %d reflections", path, count));
  }
  std::vector<MergedReflection> rows(count);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(&rows[i], &bytes[MtzHeader::kTableOffset + i * row_bytes], row_bytes);
  }
  return rows;
}

MergeDifference Compare(std::span<const MergedReflection> first,
                        std::span<const MergedReflection> second) {
  if (first.size() != second.size()) return {.largest_shift = INFINITY};
  MergeDifference difference;
  for (size_t i = 0; i < first.size(); ++i) {
    const MergedReflection& a = first[i];
    const MergedReflection& b = second[i];
    const double shift = std::fabs(a.mean - b.mean) / b.sigma + std::fabs(a.sigma / b.sigma - 1);
    if (a.h != b.h || a.k != b.k || a.l != b.l || !std::isfinite(shift + a.count + b.count)) {
      return {.largest_shift = INFINITY};
    }
    difference.observations += static_cast<int64_t>(b.count);
    difference.different_rejections += static_cast<int64_t>(std::fabs(a.count - b.count));
    if (a.count == b.count) difference.largest_shift = std::max(difference.largest_shift, shift);
  }
  return difference;
}

absl::Status SelfTest(const RunJob& on_device, const RunJob& on_cpu, const std::string& folder,
                      v1::SelfTestResult& result) {
  HEARTH_ASSIGN_OR_RETURN(const Simulation simulation, Simulate({.cell = {40, 40, 30, 90, 90, 90},
                                                                 .d_min = 3,
                                                                 .frames = 90,
                                                                 .step = 4,
                                                                 .mosaicity = 0.3,
                                                                 .zingers = 1e-3}));
  const std::string input = folder + "/simulated.mtz";
  HEARTH_RETURN_IF_ERROR(simulation.Write(input));
  HEARTH_ASSIGN_OR_RETURN(const auto tested, MergeWith(on_device, input, folder + "/device"));
  HEARTH_ASSIGN_OR_RETURN(const auto trusted, MergeWith(on_cpu, input, folder + "/cpu"));

  const MergeDifference difference = Compare(tested, trusted);
  const double error = NormalisedError(simulation, tested);
  result.set_passed(difference.IsRounding() && error >= 0.9 && error <= 1.2);
  result.set_figures(absl::StrFormat(
      "within %.2g sigma of the CPU (limit 0.001), %d of %d rejections differ (limit 1 in "
      "100,000), "
      "r.m.s. error %.3f sigma against the truth (limits 0.9 to 1.2)",
      difference.largest_shift, difference.different_rejections, difference.observations, error));
  return absl::OkStatus();
}

}  // namespace hearth::merge
