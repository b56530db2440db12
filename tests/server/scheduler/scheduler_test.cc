#include <chrono>
#include <optional>
#include <thread>
#include <vector>

#include "server/scheduler/admission.h"
#include "server/scheduler/device_queue.h"
#include "tests/support/status.h"

namespace hearth::testing {
namespace {

using absl::StatusCode;
using Clock = Admission::Clock;
using std::chrono::hours;

constexpr std::chrono::milliseconds kNoWait(0);

TEST(DeviceQueue, TurnsComeInOrderAndSkipThoseWhoLeft) {
  DeviceQueue queue;
  std::optional<DeviceQueue::Place> first(queue);
  std::optional<DeviceQueue::Place> second(queue);
  DeviceQueue::Place third(queue);
  DeviceQueue::Place fourth(queue);
  EXPECT_TRUE(first->WaitForTurn(kNoWait));
  EXPECT_EQ(queue.load().running, 1);
  EXPECT_EQ(queue.load().queued, 3);
  second.reset();
  EXPECT_FALSE(third.WaitForTurn(kNoWait));
  first.reset();
  EXPECT_TRUE(third.WaitForTurn(kNoWait));
  EXPECT_FALSE(fourth.WaitForTurn(kNoWait));
}

TEST(DeviceQueue, OneThreadAtATimeHasTheTurn) {
  DeviceQueue queue;
  int count = 0;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 100; ++i) {
        DeviceQueue::Place place(queue);
        ASSERT_TRUE(place.WaitForTurn(hours(1)));
        const int before = count;
        std::this_thread::yield();
        count = before + 1;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(count, 800);
  EXPECT_EQ(queue.load().running, 0);
}

TEST(Admission, RefusesJobsPastItsLimitUntilOneEnds) {
  Admission admission(1);
  ASSERT_OK_AND_ASSIGN(Admission::Ticket ticket, admission.AdmitJob());
  EXPECT_TRUE(FailsWith(admission.AdmitJob(), StatusCode::kResourceExhausted, "limit of 1"));
  ticket.reset();
  EXPECT_OK(admission.AdmitJob());
}

TEST(Admission, ADrainRefusesNewWorkAndWaitsForJobsAndDownloads) {
  Admission admission(10);
  ASSERT_OK_AND_ASSIGN(Admission::Ticket job, admission.AdmitJob());
  EXPECT_FALSE(admission.Drain(/*only_if_idle=*/true));
  EXPECT_TRUE(admission.Drain(/*only_if_idle=*/false));
  EXPECT_TRUE(FailsWith(admission.AdmitJob(), StatusCode::kUnavailable, "stopping"));
  EXPECT_TRUE(FailsWith(admission.NoteActivity(), StatusCode::kUnavailable, "stopping"));

  const Clock::time_point now = Clock::now();
  EXPECT_FALSE(admission.Drained(now));
  admission.ExpectDownloadUntil(now + hours(1));
  job.reset();
  EXPECT_FALSE(admission.Drained(now));
  Admission::Ticket download = admission.AdmitDownload();
  EXPECT_FALSE(admission.Drained(now + hours(2)));
  download.reset();
  EXPECT_TRUE(admission.Drained(now + hours(2)));
}

TEST(Admission, IsNotIdleWhileAJobRuns) {
  Admission admission(10);
  ASSERT_OK_AND_ASSIGN(Admission::Ticket job, admission.AdmitJob());
  EXPECT_EQ(admission.IdleTime(Clock::now() + hours(9)), hours(0));
  job.reset();
  EXPECT_GE(admission.IdleTime(Clock::now() + hours(9)), hours(9));
}

}  // namespace
}  // namespace hearth::testing
