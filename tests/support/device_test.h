#ifndef TESTS_SUPPORT_DEVICE_TEST_H_
#define TESTS_SUPPORT_DEVICE_TEST_H_

// Runs a suite on each device that is present:
//
//   using Outflow = testing::DeviceTest;
//   TEST_P(Outflow, IsZeroInAPipe) { ... stream() ... }
//   HEARTH_ON_EVERY_DEVICE(Outflow);

#include <memory>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "kernels/device/device.h"
#include "kernels/device/stream.h"
#include "tests/support/status.h"

namespace hearth::testing {

// The parameter is the device's id.
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  Device& device() { return *device_; }
  Stream& stream() { return *stream_; }

  // Replaces the device and the stream. No buffer of theirs may be left.
  void Reopen(const DeviceOptions& options);

  // The contents of `buffer`. If the stream has failed, so does the test.
  template <class T>
  std::vector<T> Read(const Buffer<T>& buffer) {
    absl::StatusOr<std::vector<T>> host = stream().ToHost(buffer);
    EXPECT_OK(host);
    return std::move(host).value_or(std::vector<T>(buffer.size()));
  }

 private:
  std::unique_ptr<Device> device_;
  std::unique_ptr<Stream> stream_;
};

// The CPU and every GPU; or in a program linked for the strict device, that one alone.
std::vector<std::string> DevicesToTest();
// Those of them that are of the given kinds.
std::vector<std::string> DevicesToTest(const std::vector<DeviceKind>& kinds);

// "cuda:0" becomes "cuda0".
std::string DeviceTestName(const ::testing::TestParamInfo<std::string>& info);

}  // namespace hearth::testing

#define HEARTH_ON_EVERY_DEVICE(Suite)                                                          \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::ValuesIn(::hearth::testing::DevicesToTest()), \
                           ::hearth::testing::DeviceTestName)

// For a suite that means nothing, or takes too long, on the other kinds of device.
#define HEARTH_ON_DEVICES(Suite, ...)                                                            \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Suite);                                          \
  INSTANTIATE_TEST_SUITE_P(On, Suite,                                                            \
                           ::testing::ValuesIn(::hearth::testing::DevicesToTest({__VA_ARGS__})), \
                           ::hearth::testing::DeviceTestName)

#define HEARTH_ON_FAST_DEVICES(Suite) \
  HEARTH_ON_DEVICES(Suite, ::hearth::DeviceKind::kCpu, ::hearth::DeviceKind::kCuda)

#endif  // TESTS_SUPPORT_DEVICE_TEST_H_
