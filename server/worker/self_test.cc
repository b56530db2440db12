#include "server/worker/self_test.h"

#include <cstdlib>
#include <filesystem>
#include <functional>

#include "absl/cleanup/cleanup.h"
#include "base/text.h"
#include "server/worker/executor.h"
#include "server/worker/workloads.h"

namespace hearth {
namespace {

absl::Status RunSelfTest(const Workload& workload, Device& device, v1::SelfTestResult& result) {
  std::error_code error;
  std::string folder = std::filesystem::temp_directory_path(error) / "hearth-self-test-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) return ErrnoStatus("cannot create " + folder);
  const absl::Cleanup remove_folder = [&] { std::filesystem::remove_all(folder, error); };

  HEARTH_ASSIGN_OR_RETURN(const std::unique_ptr<Device> cpu, Device::Open("cpu", {.threads = 1}));
  Executor tested(device);
  Executor trusted(*cpu);
  return workload.self_test(std::bind_front(&Executor::RunFiles, &tested),
                            std::bind_front(&Executor::RunFiles, &trusted), folder, result);
}

}  // namespace

std::vector<v1::SelfTestResult> RunSelfTests(Device& device) {
  std::vector<v1::SelfTestResult> results;
  for (const Workload& workload : kWorkloads) {
    v1::SelfTestResult& result = results.emplace_back();
    result.set_workload(workload.name);
    result.set_device(device.info().id);
    if (const absl::Status status = RunSelfTest(workload, device, result); !status.ok()) {
      result.set_passed(false);
      result.set_figures(Printable(std::string(status.message())));
    }
  }
  return results;
}

}  // namespace hearth
