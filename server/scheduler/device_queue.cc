#include "server/scheduler/device_queue.h"

namespace hearth {

DeviceQueue::Place::Place(DeviceQueue& queue) : queue_(queue) {
  const std::scoped_lock lock(queue_.mutex_);
  position_ = queue_.places_.insert(queue_.places_.end(), this);
}

DeviceQueue::Place::~Place() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.places_.erase(position_);
  if (!queue_.places_.empty()) queue_.places_.front()->at_front_.notify_one();
}

bool DeviceQueue::Place::WaitForTurn(std::chrono::milliseconds timeout) {
  std::unique_lock lock(queue_.mutex_);
  return at_front_.wait_for(lock, timeout, [this] { return queue_.places_.front() == this; });
}

DeviceQueue::Load DeviceQueue::load() const {
  const std::scoped_lock lock(mutex_);
  if (places_.empty()) return {};
  return {.running = 1, .queued = static_cast<int>(places_.size()) - 1};
}

}  // namespace hearth
