#include "server/worker/self_test.h"

#include <cstdlib>
#include <filesystem>
#include <functional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "server/worker/executor.h"
#include "server/worker/workloads.h"

namespace hearth {
namespace {

absl::Status Test(const Workload& workload, Device& device, v1::SelfTestResult& result) {
  std::error_code error;
  std::string folder = std::filesystem::temp_directory_path(error);
  folder = (error ? "/tmp" : folder) + "/hearth-self-test-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) return ErrnoStatus("cannot create " + folder);
  const absl::Cleanup remove_folder = [&] { std::filesystem::remove_all(folder, error); };

  HEARTH_ASSIGN_OR_RETURN(const std::unique_ptr<Device> cpu, Device::Open("cpu", {.threads = 1}));
  Executor tested(device);
  Executor trusted(*cpu);
  return workload.self_test(std::bind_front(&Executor::RunFiles, &tested),
                            std::bind_front(&Executor::RunFiles, &trusted), folder, result);
}

}  // namespace

absl::StatusOr<v1::SelfTestResult> RunSelfTest(const Workload& workload, Device& device) {
  v1::SelfTestResult result;
  if (const absl::Status status = Test(workload, device, result); !status.ok()) {
    return absl::InternalError(
        absl::StrCat("the self-test of ", workload.name, " could not run: ", status.message()));
  }
  return result;
}

std::vector<v1::SelfTestResult> RunSelfTests(Device& device) {
  std::vector<v1::SelfTestResult> results;
  for (const Workload& workload : kWorkloads) {
    const absl::StatusOr<v1::SelfTestResult> tested = RunSelfTest(workload, device);
    v1::SelfTestResult& result = results.emplace_back(tested.value_or(v1::SelfTestResult()));
    result.set_workload(workload.name);
    result.set_device(device.info().id);
    if (!tested.ok()) result.set_figures(Printable(std::string(tested.status().message())));
  }
  return results;
}

}  // namespace hearth
