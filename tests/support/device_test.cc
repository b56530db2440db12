#include "tests/support/device_test.h"

namespace hearth::testing {

void DeviceTest::SetUp() { Reopen({}); }

void DeviceTest::Reopen(const DeviceOptions& options) {
  ASSERT_OK_AND_ASSIGN(std::unique_ptr<Device> device, Device::Open(GetParam(), options));
  stream_ = device->NewStream();
  device_ = std::move(device);
}

std::vector<std::string> DevicesToTest() {
  std::vector<std::string> ids;
  for (const DeviceInfo& info : FindDevices().devices) {
    if (info.kind == DeviceKind::kStrict) return {info.id};
    ids.push_back(info.id);
  }
  return ids;
}

std::string DeviceTestName(const ::testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::erase(name, ':');
  return name;
}

}  // namespace hearth::testing
