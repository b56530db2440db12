#ifndef SERVER_RUNTIME_RESIDENT_CACHE_H_
#define SERVER_RUNTIME_RESIDENT_CACHE_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/runtime/resident_key.h"

namespace hearth {

// Keeps immutable values between jobs. Safe to call from any thread. It must outlive its leases.
//
// The budget belongs to the device, which counts scratch too and calls EvictOne when it needs room.
// Workloads use BuildContext::Acquire and never see this class.
class ResidentCache {
 public:
  // Small values would otherwise fill the host with their bookkeeping.
  static constexpr size_t kMostValues = 4096;

  struct Built {
    std::shared_ptr<const void> value;
    int64_t bytes = 0;
    double seconds = 0;  // What it would cost to build again.
  };

  struct Acquired {
    std::shared_ptr<const void> lease;  // The value is not evicted while this or a copy lives.
    int64_t bytes = 0;
    bool hit = false;
  };

  struct Listing {
    ResidentKey key;
    int64_t bytes = 0;
    int64_t hits = 0;
    double build_seconds = 0;
    bool leased = false;
  };

  struct Totals {
    int64_t values = 0;
    int64_t bytes = 0;
    int64_t hits = 0;
    int64_t misses = 0;
    int64_t evictions = 0;
  };

  // Returns the value for `key`, calling `build` if it is absent. Callers that miss on the same key
  // share one build. One that fails leaves no entry, and a caller that waited for it then builds.
  // A caller that waits calls `keep_waiting` every 50 ms, and gives up if that fails.
  absl::StatusOr<Acquired> Acquire(const ResidentKey& key,
                                   absl::FunctionRef<absl::StatusOr<Built>()> build,
                                   absl::FunctionRef<absl::Status()> keep_waiting);

  // The size of the value, if it is resident. This does not count as a use.
  std::optional<int64_t> Peek(const ResidentKey& key) const;

  // Drops the value least worth its room. False if every value is leased.
  bool EvictOne();

  // Drops the owner's unleased values whose digests start with `prefix`, and returns them.
  std::vector<Listing> Evict(const std::string& owner, const std::string& prefix);

  // The owner's values, largest first.
  std::vector<Listing> List(const std::string& owner) const;

  Totals totals() const;

 private:
  struct Entry {
    ResidentKey key;
    Built built;  // No value while it is being built.
    int leases = 0;
    int64_t hits = 0;
    int64_t last_use = 0;  // On `clock_`.
    int64_t interval = 0;  // Between its last two uses. 0 after only one.

    Listing List() const { return {key, built.bytes, hits, built.seconds, leases > 0}; }
  };
  using Entries = std::unordered_map<std::string, Entry>;

  // These need `mutex_`.
  Acquired Lease(Entry& entry, bool hit);
  double Worth(const Entry& entry) const;
  // Returns the value so that it can be destroyed with no lock held.
  std::shared_ptr<const void> Remove(Entries::iterator entry);

  mutable std::mutex mutex_;
  std::condition_variable build_ended_;
  Entries entries_;
  Totals totals_;
  int64_t clock_ = 0;  // Counts acquisitions.
  // When values that have been evicted were last used, and the order in which to forget them.
  std::unordered_map<std::string, int64_t> ghosts_;
  std::deque<std::string> ghost_order_;
};

}  // namespace hearth

#endif  // SERVER_RUNTIME_RESIDENT_CACHE_H_
