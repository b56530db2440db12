#include <fstream>
#include <ostream>
#include <string>
#include <vector>

#include "kernels/device/algorithms.h"
#include "kernels/device/strict/shadow.h"
#include "tests/kernels/device/planted_bugs.h"
#include "tests/support/status.h"

namespace hearth {
namespace {

using ::absl::StatusCode;
using planted::Bug;
using testing::FailsWith;

struct Planted {
  Bug bug;
  std::string name;
  std::string complaint;  // A regular expression.
};

void PrintTo(const Planted& planted, std::ostream* out) { *out << planted.name; }

// Matches the complaint, followed by the line whose comment names the bug.
std::string Report(const Planted& planted) {
  std::ifstream source(HEARTH_PLANTED_BUGS);
  int number = 1;
  for (std::string line; std::getline(source, line); ++number) {
    const size_t comment = line.find(";  // ");
    if (comment != std::string::npos && line.find(planted.name, comment) != std::string::npos)
      break;
  }
  return planted.complaint + ".*planted_bugs.cu:" + std::to_string(number) + "([^0-9]|$)";
}

class Strict : public ::testing::Test {
 protected:
  std::unique_ptr<Device> device_ = *Device::Open("strict");
  std::unique_ptr<Stream> stream_ = device_->NewStream();
};

class PlantedBug : public Strict, public ::testing::WithParamInterface<Planted> {};

TEST_P(PlantedBug, FailsTheStreamInEitherOrderUntilItIsMended) {
  for (const bool backwards : {false, true}) {
    for (const bool mended : {false, true}) {
      stream_ = device_->NewStream();
      if (backwards) planted::ChangeOrder(*stream_);
      planted::Run(*stream_, GetParam().bug, mended);
      if (mended) {
        EXPECT_OK(stream_->Synchronize());
      } else {
        EXPECT_THAT(stream_->Synchronize().ToString(),
                    ::testing::ContainsRegex(Report(GetParam())));
      }
    }
  }
}

std::vector<Planted> BugsThatFailTheStream() {
  std::vector<Planted> bugs = {
      {Bug::kReturnBeforeBarrier, "ReturnBeforeBarrier", "thread 50 returned before it"},
      {Bug::kDifferentBarriers, "DifferentBarriers", "thread 1 waits at another"},
      {Bug::kDivergentShuffle, "DivergentShuffle", "divergent warp call"}};
  if (!strict::kSeesAccesses) return bugs;
  bugs.insert(
      bugs.end(),
      {{Bug::kNoBarrierAfterLoad, "NoBarrierAfterLoad", "shared memory that nothing wrote"},
       {Bug::kNoBarrierBeforeReuse, "NoBarrierBeforeReuse", "race on shared memory: read"},
       {Bug::kNoWarpSync, "NoWarpSync", "race on shared memory: write"},
       {Bug::kPlainAddOnShared, "PlainAddOnShared", "race on shared memory"},
       {Bug::kPlainAddAcrossBlocks, "PlainAddAcrossBlocks", "race on device.*another block"},
       {Bug::kPlainAddAcrossElements, "PlainAddAcrossElements", "race on device.*another element"},
       {Bug::kReadOfAtomicSum, "ReadOfAtomicSum", "race on device memory: read"},
       {Bug::kResetOfSharedSum, "ResetOfSharedSum", "race on shared memory.*atomic"},
       {Bug::kResetOfDeviceSum, "ResetOfDeviceSum", "race on device memory.*atomic"},
       {Bug::kReadAfterShuffle, "ReadAfterShuffle", "read of what another thread updated atomic"},
       {Bug::kUnwrittenShared, "UnwrittenShared", "shared memory that nothing wrote"},
       {Bug::kUnwrittenDevice, "UnwrittenDevice", "device memory that nothing wrote.*element 127"},
       {Bug::kHostPointer, "HostPointer", "host pointer"},
       {Bug::kIndexPastBuffer, "IndexPastBuffer", "index past a buffer: element 128 of 128"},
       {Bug::kIndexBeforeBuffer, "IndexBeforeBuffer", "index past a buffer: element -1 of 128"},
       {Bug::kFreedBuffer, "FreedBuffer", "use of a freed buffer"}});
  return bugs;
}

INSTANTIATE_TEST_SUITE_P(Strict, PlantedBug, ::testing::ValuesIn(BugsThatFailTheStream()),
                         ::testing::PrintToStringParamName());

using FatalBugDeathTest = PlantedBug;

TEST_P(FatalBugDeathTest, EndsTheProcessUntilItIsMended) {
  EXPECT_DEATH(planted::Run(*stream_, GetParam().bug, false), Report(GetParam()));
  planted::Run(*stream_, GetParam().bug, true);
  EXPECT_OK(stream_->Synchronize());
}

std::vector<Planted> FatalBugs() {
  std::vector<Planted> bugs = {
      {Bug::kHostReadsDevice, "HostReadsDevice", "host code touched device memory"}};
  if (strict::kSeesAccesses) return bugs;
  bugs.insert(bugs.end(), {{Bug::kIndexPastShared, "IndexPastShared", "(overflow|space|bounds)"},
                           {Bug::kMisalignedVector, "MisalignedVector", "misaligned address"},
                           {Bug::kIndexPastBuffer, "IndexPastBuffer", "use-after-poison"}});
  return bugs;
}

INSTANTIATE_TEST_SUITE_P(Strict, FatalBugDeathTest, ::testing::ValuesIn(FatalBugs()),
                         ::testing::PrintToStringParamName());

TEST_F(Strict, RefusesACopyPastTheEndOfABuffer) {
  const Buffer<int32_t> buffer = stream_->AllocateZeros<int32_t>(5);
  EXPECT_TRUE(
      FailsWith(stream_->ElementToHost(buffer, 5), StatusCode::kInternal, "element 5 of 5"));
}

TEST_F(Strict, RefusesASortKeyThatIsTooWide) {
  Buffer<uint32_t> keys = stream_->ToDevice(std::vector<uint32_t>{3, 8});
  Buffer<int32_t> values = stream_->AllocateZeros<int32_t>(2);
  SortPairs(*stream_, keys, values, 3);
  EXPECT_TRUE(FailsWith(stream_->status(), StatusCode::kInternal, "3 bits, but a key is 8"));
}

#ifndef __SANITIZE_ADDRESS__
TEST_F(Strict, RefusesToReturnAnElementThatNothingWrote) {
  const Buffer<int32_t> zeros = stream_->AllocateZeros<int32_t>(4);
  Buffer<int32_t> buffer = stream_->Allocate<int32_t>(5);
  stream_->CopyOnDevice(zeros, buffer.span());
  EXPECT_TRUE(FailsWith(stream_->ToHost(buffer), StatusCode::kInternal, "wrote: element 4"));
}
#endif

}  // namespace
}  // namespace hearth
