#ifndef SERVER_STORE_TRAILING_HASH_H_
#define SERVER_STORE_TRAILING_HASH_H_

#include <future>
#include <string>
#include <string_view>

#include "base/sha256.h"

namespace hearth {

// A SHA-256 that another thread works on while its caller receives and writes the next bytes. It
// holds about 2 MiB, and starts no thread for less than 1 MiB.
class TrailingHash {
 public:
  void Update(std::string_view bytes) {
    waiting_.append(bytes);
    if (waiting_.size() < kBatchBytes) return;
    Wait();
    hashing_.swap(waiting_);
    waiting_.clear();
    // With no thread to be had, the work is left to Wait.
    batch_ =
        std::async(std::launch::async | std::launch::deferred, [this] { hash_.Update(hashing_); });
  }

  std::string Finish() {
    Wait();
    hash_.Update(waiting_);
    return hash_.Finish();
  }

 private:
  static constexpr size_t kBatchBytes = 1 << 20;

  void Wait() {
    if (batch_.valid()) batch_.get();
  }

  Sha256 hash_;
  std::string waiting_;
  std::string hashing_;
  std::future<void> batch_;  // Last, since destroying it waits for the thread.
};

}  // namespace hearth

#endif  // SERVER_STORE_TRAILING_HASH_H_
