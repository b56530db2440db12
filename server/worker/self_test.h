#ifndef SERVER_WORKER_SELF_TEST_H_
#define SERVER_WORKER_SELF_TEST_H_

#include <vector>

#include "hearth/v1/device.pb.h"
#include "kernels/device/device.h"

namespace hearth {

// Tests each workload on `device` against one CPU thread, in the order of kWorkloads. A test that
// cannot run has failed, and its figures say why. It leaves nothing resident.
std::vector<v1::SelfTestResult> RunSelfTests(Device& device);

}  // namespace hearth

#endif  // SERVER_WORKER_SELF_TEST_H_
