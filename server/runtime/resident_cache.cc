// Eviction drops the value that saves the fewest seconds per byte and per acquisition waited. The
// wait is predicted from the interval between a value's last two uses, which is remembered even
// across an eviction. In a cyclic pass over more than fits, the value just used has the longest
// wait, so the rest survive to the next pass; least-recently-used would keep none of them.

#include "server/runtime/resident_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/status_macros.h"

namespace hearth {

absl::StatusOr<ResidentCache::Acquired> ResidentCache::Acquire(
    const ResidentKey& key, absl::FunctionRef<absl::StatusOr<Built>()> build,
    absl::FunctionRef<absl::Status()> keep_waiting) {
  std::unique_lock lock(mutex_);
  for (auto found = entries_.find(key.digest); found != entries_.end();
       found = entries_.find(key.digest)) {
    if (found->second.built.value) return Lease(found->second, /*hit=*/true);
    build_ended_.wait_for(lock, std::chrono::milliseconds(50));
    lock.unlock();
    HEARTH_RETURN_IF_ERROR(keep_waiting());
    lock.lock();
  }

  // Only this call removes an entry that has no value, so the reference stays good.
  Entry& entry = entries_[key.digest];
  entry.key = key;
  if (const auto ghost = ghosts_.find(key.digest); ghost != ghosts_.end()) {
    entry.last_use = ghost->second;
  }
  const bool crowded = entries_.size() > kMostValues;
  lock.unlock();

  // This also runs if `build` throws.
  const absl::Cleanup end_build = [&] {
    if (!lock.owns_lock()) lock.lock();
    if (!entry.built.value) entries_.erase(key.digest);
    build_ended_.notify_all();
  };
  if (crowded) EvictOne();
  HEARTH_ASSIGN_OR_RETURN(Built built, build());
  lock.lock();
  entry.built = std::move(built);
  ++totals_.values;
  totals_.bytes += entry.built.bytes;
  return Lease(entry, /*hit=*/false);
}

ResidentCache::Acquired ResidentCache::Lease(Entry& entry, bool hit) {
  ++clock_;
  entry.interval = entry.last_use > 0 ? clock_ - entry.last_use : 0;
  entry.last_use = clock_;
  entry.hits += hit ? 1 : 0;
  ++(hit ? totals_.hits : totals_.misses);
  ++entry.leases;
  const auto release = [this, &entry](const void* /*value*/) {
    const std::scoped_lock lock(mutex_);
    --entry.leases;
  };
  return {{entry.built.value.get(), release}, entry.built.bytes, hit};
}

double ResidentCache::Worth(const Entry& entry) const {
  // A value used once is taken to belong to a cycle somewhat longer than the cache.
  const int64_t interval = entry.interval > 0 ? entry.interval : 16 + 4 * totals_.values;
  const int64_t age = clock_ - entry.last_use;
  // The longer that a value is overdue, the less likely it is to be wanted soon.
  const int64_t wait = age <= interval ? interval - age : 2 * age;
  return entry.built.seconds / static_cast<double>(entry.built.bytes + 1) /
         static_cast<double>(wait + 1);
}

std::shared_ptr<const void> ResidentCache::Remove(Entries::iterator entry) {
  if (ghosts_.insert_or_assign(entry->first, entry->second.last_use).second) {
    ghost_order_.push_back(entry->first);
  }
  if (ghost_order_.size() > kMostValues) {
    ghosts_.erase(ghost_order_.front());
    ghost_order_.pop_front();
  }
  --totals_.values;
  totals_.bytes -= entry->second.built.bytes;
  ++totals_.evictions;
  std::shared_ptr<const void> value = std::move(entry->second.built.value);
  entries_.erase(entry);
  return value;
}

bool ResidentCache::EvictOne() {
  std::shared_ptr<const void> evicted;
  const std::scoped_lock lock(mutex_);
  auto victim = entries_.end();
  double least = 0;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (!entry->second.built.value || entry->second.leases > 0) continue;
    const double worth = Worth(entry->second);
    if (victim == entries_.end() || worth < least) {
      victim = entry;
      least = worth;
    }
  }
  if (victim == entries_.end()) return false;
  evicted = Remove(victim);
  return true;
}

std::vector<ResidentCache::Listing> ResidentCache::Evict(const std::string& owner,
                                                         const std::string& prefix) {
  std::vector<std::shared_ptr<const void>> evicted;
  std::vector<Listing> listings;
  const std::scoped_lock lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    const Entry& held = entry->second;
    if (held.built.value && held.leases == 0 && held.key.owner == owner &&
        entry->first.starts_with(prefix)) {
      listings.push_back(held.List());
      evicted.push_back(Remove(entry));
    }
  }
  return listings;
}

std::optional<int64_t> ResidentCache::Peek(const ResidentKey& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key.digest);
  if (found == entries_.end() || !found->second.built.value) return std::nullopt;
  return found->second.built.bytes;
}

std::vector<ResidentCache::Listing> ResidentCache::List(const std::string& owner) const {
  std::vector<Listing> listings;
  const std::scoped_lock lock(mutex_);
  for (const auto& [digest, entry] : entries_) {
    if (entry.built.value && entry.key.owner == owner) listings.push_back(entry.List());
  }
  std::ranges::sort(listings, std::greater(), &Listing::bytes);
  return listings;
}

ResidentCache::Totals ResidentCache::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

}  // namespace hearth
