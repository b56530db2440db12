#ifndef SERVER_WORKER_SELF_TEST_H_
#define SERVER_WORKER_SELF_TEST_H_

#include <vector>

#include "hearth/v1/device.pb.h"
#include "kernels/device/device.h"
#include "server/workloads/workload.h"

namespace hearth {

// Tests a workload on `device` against one CPU thread, and leaves nothing resident. An error means
// that the test could not run.
absl::StatusOr<v1::SelfTestResult> RunSelfTest(const Workload& workload, Device& device);

// Tests every workload. One that cannot run has failed, and its figures say why.
std::vector<v1::SelfTestResult> RunSelfTests(Device& device);

}  // namespace hearth

#endif  // SERVER_WORKER_SELF_TEST_H_
