#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <latch>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "hwy/highway.h"
#include "kernels/device/cpu/machine.h"
#include "kernels/device/cpu/parallel.h"
#include "tests/support/files.h"
#include "tests/support/status.h"

namespace hearth {
namespace {

TEST(ParallelFor, RangesTileTheCountAndBeginOnTheGrain) {
  for (const int threads : {1, 2, 7}) {
    ASSERT_OK_AND_ASSIGN(const auto device, Device::Open("cpu", {.threads = threads}));
    const std::unique_ptr<Stream> stream = device->NewStream();
    for (const int64_t count : {1L, 16L, 17L, 1001L, 5000000000L}) {
      std::mutex mutex;
      std::vector<std::pair<int64_t, int64_t>> ranges;
      ParallelFor(*stream, count, 16, [&](int64_t begin, int64_t end) {
        const std::scoped_lock lock(mutex);
        ranges.emplace_back(begin, end);
      });
      std::ranges::sort(ranges);
      int64_t next = 0;
      for (const auto& [begin, end] : ranges) {
        EXPECT_EQ(begin, next);
        EXPECT_EQ(begin % 16, 0);
        next = end;
      }
      EXPECT_EQ(next, count);
    }
  }
}

TEST(ParallelFor, OneGrainStaysOnTheCallerAndMoreUseEveryThread) {
  ASSERT_OK_AND_ASSIGN(const auto device, Device::Open("cpu", {.threads = 7}));
  const std::unique_ptr<Stream> stream = device->NewStream();
  std::vector<std::thread::id> ids(7);
  ParallelFor(*stream, 100, 100, [&](int64_t, int64_t) { ids[0] = std::this_thread::get_id(); });
  EXPECT_EQ(ids[0], std::this_thread::get_id());

  std::latch all_there(7);
  ParallelFor(*stream, 7, 1, [&](int64_t begin, int64_t) {
    ids[begin] = std::this_thread::get_id();
    all_there.arrive_and_wait();
  });
  std::ranges::sort(ids);
  EXPECT_EQ(std::ranges::adjacent_find(ids), ids.end());
}

#ifndef __SANITIZE_ADDRESS__  // It has a heap of its own.
TEST(CpuMemory, FreedPagesServeOtherSizesUntilTheyAreReleased) {
  constexpr int64_t kMiB = 1 << 20;
  ASSERT_OK_AND_ASSIGN(const auto device, Device::Open("cpu", {.threads = 1}));
  const std::unique_ptr<Stream> stream = device->NewStream();
  const auto faults_to_fill = [&stream](int64_t first_bytes, int64_t second_bytes) {
    rusage before{};
    rusage after{};
    ::getrusage(RUSAGE_THREAD, &before);
    const Buffer<char> first = stream->AllocateZeros<char>(first_bytes);
    const Buffer<char> second = stream->AllocateZeros<char>(second_bytes);
    ::getrusage(RUSAGE_THREAD, &after);
    return after.ru_minflt - before.ru_minflt;
  };
  // Even in huge pages, 120 MiB that is new takes 60 faults.
  faults_to_fill(64 * kMiB, 64 * kMiB);
  EXPECT_LT(faults_to_fill(100 * kMiB, 20 * kMiB), 30);
  device->ReleasePooledMemory();
  EXPECT_GT(faults_to_fill(100 * kMiB, 20 * kMiB), 30);
}
#endif

#ifdef __x86_64__
TEST(Highway, BuildsAvx512Avx2AndOneFallback) {
  EXPECT_EQ(HWY_TARGETS, HWY_AVX3 | HWY_AVX2 | HWY_STATIC_TARGET);
}
#endif

class GroupLimits : public ::testing::Test {
 protected:
  void Write(const std::string& name, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root_.Path(name)).parent_path());
    root_.Write(name, text);
  }

  testing::TempFolder root_;
};

TEST_F(GroupLimits, TheTightestAncestorWinsInVersion2) {
  Write("proc/self/cgroup", "0::/job/step\n");
  Write("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  Write("sys/fs/cgroup/job/memory.max", "9000\n");
  Write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  Write("sys/fs/cgroup/job/step/memory.max", "4096\n");
  Write("sys/fs/cgroup/job/step/memory.high", "max\n");
  const cpu::GroupLimits limits = cpu::ReadGroupLimits(root_.path());
  EXPECT_EQ(limits.cores, 3);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST_F(GroupLimits, AContainerSeesItsOwnGroupAtTheRootInVersion1) {
  Write("proc/self/cgroup", "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu::ReadGroupLimits(root_.path()).cores, 2);
  EXPECT_EQ(cpu::ReadGroupLimits(root_.path()).memory_bytes, 8192);

  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpu::ReadGroupLimits(root_.path()).cores, std::nullopt);
}

}  // namespace
}  // namespace hearth
