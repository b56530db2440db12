// A Loop lives on its caller's stack. Helpers join it only under the lock and while it is open, and
// the caller returns only after closing it and seeing every helper leave. The caller never waits
// for a helper to arrive, so a busy machine slows a loop to serial speed and no further.

#include "kernels/device/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>

namespace hearth::cpu {
namespace {

// Enough ranges to even out uneven work.
constexpr int64_t kRangesPerThread = 16;

// Launches come in bursts, and waking a thread takes tens of microseconds.
constexpr std::chrono::microseconds kPollTime(50);

int64_t DivideUp(int64_t a, int64_t b) { return (a - 1) / b + 1; }

// It never yields: on a busy machine that would cost a whole time slice.
template <class Condition>
bool Poll(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPollTime;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return true;
}

}  // namespace

struct ThreadPool::Loop {
  absl::FunctionRef<void(int64_t, int64_t)> body;
  int64_t count;
  int64_t step;
  std::atomic<int64_t> next = 0;
  std::atomic<int> helpers = 0;

  void RunRanges() {
    for (int64_t begin = next.fetch_add(step); begin < count; begin = next.fetch_add(step)) {
      body(begin, std::min(count, begin + step));
    }
  }
};

ThreadPool::ThreadPool(int threads) {
  for (int i = 1; i < threads; ++i) {
    try {
      helpers_.emplace_back([this] { Help(); });
    } catch (const std::system_error&) {
      break;
    }
  }
}

ThreadPool::~ThreadPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  loop_opened_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::Run(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  if (count <= grain || helpers_.empty()) {
    body(0, count);
    return;
  }
  const int64_t step = grain * DivideUp(DivideUp(count, grain), threads() * kRangesPerThread);
  Loop loop{.body = body, .count = count, .step = step};

  std::unique_lock lock = Lock();
  open_.push_back(&loop);
  any_open_ = true;
  const int sleepers = sleepers_;
  lock.unlock();
  const int64_t wanted = DivideUp(count, step) - 1;
  if (wanted >= sleepers) {
    loop_opened_.notify_all();
  } else {
    for (int64_t i = 0; i < wanted; ++i) loop_opened_.notify_one();
  }

  loop.RunRanges();

  lock = Lock();
  Close(loop);
  lock.unlock();
  const auto finished = [&loop] { return loop.helpers == 0; };
  if (Poll(finished)) return;
  lock.lock();
  helper_left_.wait(lock, finished);
}

void ThreadPool::Help() {
  while (true) {
    const bool seen = Poll([this] { return any_open_.load(); });
    std::unique_lock lock = Lock();
    if (!seen) {
      ++sleepers_;
      if (open_.empty() && !stopping_) loop_opened_.wait(lock);
      --sleepers_;
    }
    if (stopping_) return;
    if (open_.empty()) continue;
    Loop& loop = *open_.front();
    ++loop.helpers;
    lock.unlock();

    loop.RunRanges();

    lock = Lock();
    Close(loop);
    if (--loop.helpers == 0) helper_left_.notify_all();
  }
}

// All helpers arrive together and hold the lock for nanoseconds, which is not worth a sleep.
std::unique_lock<std::mutex> ThreadPool::Lock() {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock && !Poll([&lock] { return lock.try_lock(); })) lock.lock();
  return lock;
}

void ThreadPool::Close(const Loop& loop) {
  std::erase(open_, &loop);
  any_open_ = !open_.empty();
}

}  // namespace hearth::cpu
