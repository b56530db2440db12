#include "tests/support/device_test.h"

#include <algorithm>

namespace hearth::testing {

void DeviceTest::SetUp() { Reopen({}); }

void DeviceTest::Reopen(const DeviceOptions& options) {
  ASSERT_OK_AND_ASSIGN(std::unique_ptr<Device> device, Device::Open(GetParam(), options));
  stream_ = device->NewStream();
  device_ = std::move(device);
}

std::vector<std::string> DevicesToTest() {
  return DevicesToTest({DeviceKind::kCpu, DeviceKind::kCuda, DeviceKind::kStrict});
}

std::vector<std::string> DevicesToTest(const std::vector<DeviceKind>& kinds) {
  std::vector<DeviceInfo> devices = FindDevices().devices;
  const auto strict = std::ranges::find(devices, DeviceKind::kStrict, &DeviceInfo::kind);
  if (strict != devices.end()) devices = {*strict};
  std::vector<std::string> ids;
  for (const DeviceInfo& info : devices) {
    if (std::ranges::count(kinds, info.kind) > 0) ids.push_back(info.id);
  }
  return ids;
}

std::string DeviceTestName(const ::testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::erase(name, ':');
  return name;
}

}  // namespace hearth::testing
