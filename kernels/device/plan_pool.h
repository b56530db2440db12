#ifndef KERNELS_DEVICE_PLAN_POOL_H_
#define KERNELS_DEVICE_PLAN_POOL_H_

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace hearth {

// Keeps the FFT plans that were used last. A plan that leaves the pool lives on while a caller
// holds it. Safe to call from any thread.
template <class Key, class Plan>
class PlanPool {
 public:
  // On a miss `make()` returns the plan as a shared_ptr, or null if it cannot.
  template <class Make>
  std::shared_ptr<Plan> Find(const Key& key, const Make& make) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::first);
    if (found != entries_.end()) {
      std::rotate(found, found + 1, entries_.end());
      return entries_.back().second;
    }
    std::shared_ptr<Plan> plan = make();
    if (plan == nullptr) return nullptr;
    if (entries_.size() == kMostPlans) entries_.erase(entries_.begin());
    entries_.emplace_back(key, plan);
    return plan;
  }

  void Clear() {
    const std::scoped_lock lock(mutex_);
    entries_.clear();
  }

 private:
  using Entry = std::pair<Key, std::shared_ptr<Plan>>;

  static constexpr size_t kMostPlans = 32;

  std::mutex mutex_;
  std::vector<Entry> entries_;  // The one used last is last.
};

}  // namespace hearth

#endif  // KERNELS_DEVICE_PLAN_POOL_H_
