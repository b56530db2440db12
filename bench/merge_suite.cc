// Scaling and merging a million simulated fulls, against gemmi merging them without scaling.

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "bench/fresh_daemon.h"
#include "bench/suite.h"
#include "server/workloads/merge/merged_rows.h"
#include "server/workloads/merge/simulator.h"

namespace hearth::bench {
namespace {

constexpr int kRuns = 9;

class MergeBench {
 public:
  explicit MergeBench(const Setting& setting)
      : setting_(setting),
        input_(setting.folder + "/lysozyme.mtz"),
        output_(setting.folder + "/hearth.mtz"),
        peer_output_(setting.folder + "/gemmi.mtz") {}

  absl::Status Prepare() const {
    HEARTH_RETURN_IF_ERROR(TimeCommand({"hearth-simulate", "-o", input_}).status());
    if (!setting_.peers) return absl::OkStatus();
    HEARTH_ASSIGN_OR_RETURN(const CommandRun version, TimeCommand({"gemmi", "--version"}));
    Report("peer", std::string(absl::StripAsciiWhitespace(version.out)));
    return absl::OkStatus();
  }

  absl::Status Measure(const Place& place) const {
    const CoreLimit limit(place.cores);
    HEARTH_ASSIGN_OR_RETURN(const auto daemon, FreshDaemon::Start(setting_.folder));
    const std::vector<std::string> command = {"merge",     input_, "--model",
                                              "per_frame", "-o",   output_};
    HEARTH_ASSIGN_OR_RETURN(const JobRun cold, daemon->RunJob(command, place.device));
    HEARTH_RETURN_IF_ERROR(CheckAgainstTruth(cold.job.merge()));

    // The two take turns, so that a busy spell on the machine slows both.
    JobRun warm;
    std::vector<double> commands;
    std::vector<double> jobs;
    std::vector<double> peers;
    for (int run = 0; run < kRuns; ++run) {
      HEARTH_ASSIGN_OR_RETURN(warm, daemon->RunJob(command, place.device));
      jobs.push_back(warm.job.report().run_seconds());
      HEARTH_ASSIGN_OR_RETURN(const CommandRun plain, daemon->TimeJob(command, place.device));
      commands.push_back(plain.seconds);
      if (!setting_.peers) continue;
      HEARTH_ASSIGN_OR_RETURN(const CommandRun peer,
                              TimeCommand({"gemmi", "merge", "--no-sysabs", input_, peer_output_}));
      peers.push_back(peer.seconds);
    }
    HEARTH_ASSIGN_OR_RETURN(const int64_t peak, daemon->PeakBytes(place.device));

    const int rows = cold.job.merge().rows().read();
    Report(place.Name(), WithCommas(rows) + " rows");
    Report("  cold command",
           absl::StrFormat("%.3f s (%s)", cold.command.seconds, Stages(cold.job.report())));
    Report("  warm command", absl::StrFormat("%.3f s", Median(commands)));
    Report("  warm job in the worker",
           absl::StrFormat("%.3f s (%s)", Median(jobs), Stages(warm.job.report())),
           place.device == "cpu" ? "" : "0.05 s on an H100");
    Report("  peak memory of client, daemon and worker",
           absl::StrFormat("%d bytes a row (%d on the device)", peak / rows,
                           cold.job.report().peak_device_bytes() / rows),
           place.device == "cpu" ? "under 200" : "");
    if (!setting_.peers) return absl::OkStatus();
    Report("  gemmi, reading and merging unscaled", absl::StrFormat("%.3f s", Median(peers)));
    Report("  gemmi / warm command", absl::StrFormat("%.2f", Median(peers) / Median(commands)),
           "1 or more");
    return CompareWithPeer(*daemon, place);
  }

 private:
  static absl::Status CheckAgainstTruth(const v1::MergeResult& result) {
    const merge::SimulationOptions truth;
    const v1::ErrorModel& model = result.error_model();
    if (std::fabs(model.a() / truth.a - 1) <= 0.05 &&
        std::fabs(model.isa() * truth.a * truth.b - 1) <= 0.15) {
      return absl::OkStatus();
    }
    return absl::InternalError(absl::StrFormat("a = %g and b = %g, but the truth is %g and %g",
                                               model.a(), model.b(), truth.a, truth.b));
  }

  absl::Status CompareWithPeer(FreshDaemon& daemon, const Place& place) const {
    HEARTH_ASSIGN_OR_RETURN(
        const JobRun unscaled,
        daemon.RunJob({"merge", input_, "--no-scale", "-o", output_}, place.device));
    const int count = unscaled.job.merge().overall().n_unique();
    HEARTH_ASSIGN_OR_RETURN(const auto ours, merge::ReadMergedRows(output_, count));
    HEARTH_ASSIGN_OR_RETURN(auto theirs, merge::ReadMergedRows(peer_output_, count));
    // gemmi's file has no counts.
    for (int i = 0; i < count; ++i) theirs[i].count = ours[i].count;
    const merge::MergeDifference difference = merge::Compare(ours, theirs);
    Report("  --no-scale against gemmi",
           absl::StrFormat("%s reflections, within %.1g sigma", WithCommas(count),
                           difference.largest_shift));
    return difference.IsRounding() ? absl::OkStatus() : absl::InternalError("gemmi disagrees");
  }

  const Setting& setting_;
  std::string input_;
  std::string output_;
  std::string peer_output_;
};

}  // namespace

absl::Status RunMergeSuite(const Setting& setting) {
  const MergeBench bench(setting);
  HEARTH_RETURN_IF_ERROR(bench.Prepare());
  for (const Place& place : setting.places) HEARTH_RETURN_IF_ERROR(bench.Measure(place));
  return absl::OkStatus();
}

}  // namespace hearth::bench
