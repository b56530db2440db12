#include "client/cli/job_command.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "client/cli/interrupt.h"
#include "client/cli/print.h"
#include "client/cli/progress_bar.h"

namespace hearth::cli {
namespace {

// Makes one call of the client with the terminal attached to it.
template <class Result>
absl::StatusOr<Result> Attend(Client& client,
                              absl::StatusOr<Result> (Client::*call)(const JobRequest&,
                                                                     const CallOptions&),
                              const JobRequest& request) {
  const Interrupt interrupt;
  ProgressBar bar;
  const CallOptions options{
      .stop = interrupt.token(),
      .on_progress = [&](const v1::Progress& progress) { bar.Update(progress); },
      .on_warning =
          [&](const std::string& warning) {
            bar.Erase();
            PrintNotice("warning: " + warning);
          }};
  return (client.*call)(request, options);
}

// "rows 2 hit, 1 built; groups built"
std::string DescribeResident(const google::protobuf::RepeatedPtrField<v1::ResidentUse>& uses,
                             const std::string& missed) {
  std::vector<std::string> kinds;
  std::map<std::string, std::pair<int, int>> counts;
  for (const v1::ResidentUse& use : uses) {
    if (!counts.contains(use.kind())) kinds.push_back(use.kind());
    ++(use.hit() ? counts[use.kind()].first : counts[use.kind()].second);
  }
  for (std::string& kind : kinds) {
    const auto [hits, misses] = counts[kind];
    if (hits > 0 && misses > 0) {
      absl::StrAppend(&kind, " ", hits, " hit and ", misses, " ", missed);
    } else {
      absl::StrAppend(&kind, " ", hits > 0 ? "hit" : missed);
    }
  }
  return kinds.empty() ? "none" : absl::StrJoin(kinds, ", ");
}

void PrintReport(const RunResult& result, const JobRequest& request) {
  const v1::Report& report = result.job.report();
  std::vector<std::vector<std::string>> rows = {
      {"Device", absl::StrCat(report.device().id(), " (", report.device().name(), ")")},
      {"Time", absl::StrCat(HumanSeconds(report.run_seconds()), " in the worker, ",
                            HumanSeconds(report.device_seconds()), " of it on the device; ",
                            HumanSeconds(report.queue_seconds()), " in the queue")},
      {"Resident", DescribeResident(report.resident(), "built")},
      {"Traffic", absl::StrCat(HumanBytes(result.uploaded_bytes), " uploaded, ",
                               HumanBytes(report.bytes_to_device()), " to the device, ",
                               HumanBytes(report.bytes_from_device()), " back")}};
  for (const auto& [name, path] : request.outputs) rows.push_back({"Wrote", path});
  PrintTable("ll", rows);
}

void PrintPlan(const PlanResult& result) {
  const v1::JobPlan& plan = result.plan;
  v1::JobSpec workload = plan.spec();
  workload.clear_inputs();
  workload.clear_device();
  constexpr size_t kLongestLine = 200;
  std::string request = workload.ShortDebugString();
  if (request.size() > kLongestLine) request = workload.DebugString();
  std::vector<std::vector<std::string>> rows;
  for (const auto line : absl::StrSplit(request, '\n', absl::SkipEmpty())) {
    rows.push_back({rows.empty() ? "Request" : "", std::string(line)});
  }
  rows.push_back({"Device", plan.spec().device()});
  for (const v1::NamedBlob& input : plan.spec().inputs()) {
    rows.push_back({"Input", absl::StrCat(input.name(), " (", HumanBytes(input.size()), ")")});
  }
  rows.push_back({"Resident", DescribeResident(plan.resident(), "to build")});
  rows.push_back(
      {"Peak memory", absl::StrCat(HumanBytes(plan.peak_host_bytes()), " on the host, ",
                                   HumanBytes(plan.peak_device_bytes()), " on the device")});
  rows.push_back({"Traffic", HumanBytes(result.uploaded_bytes) + " uploaded"});
  PrintTable("ll", rows);
}

}  // namespace

void JobCommand::AddFlags(Flags flags) {
  flags.Option("--device", "DEVICE",
               "cpu, cuda, cuda:N or auto (default: auto, a GPU if there is one)", device_);
  flags.Switch("--dry-run", "Show what the job would do, and do not run it", dry_run_);
}

absl::Status JobCommand::Run(const Settings& settings, JobRequest request,
                             const std::function<void(const v1::Job&)>& print_result) const {
  if (device_) request.spec.set_device(Printable(*device_));
  HEARTH_ASSIGN_OR_RETURN(Client client, Client::Connect(settings.connect));
  if (dry_run_) {
    HEARTH_ASSIGN_OR_RETURN(const PlanResult result, Attend(client, &Client::Plan, request));
    for (const std::string& warning : result.plan.warnings()) PrintNotice("warning: " + warning);
    if (settings.json) return PrintJson(result.plan);
    PrintPlan(result);
    return absl::OkStatus();
  }
  HEARTH_ASSIGN_OR_RETURN(const RunResult result, Attend(client, &Client::Run, request));
  if (settings.json) return PrintJson(result.job);
  print_result(result.job);
  PrintLine();
  PrintReport(result, request);
  return absl::OkStatus();
}

}  // namespace hearth::cli
