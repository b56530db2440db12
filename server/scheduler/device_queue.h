#ifndef SERVER_SCHEDULER_DEVICE_QUEUE_H_
#define SERVER_SCHEDULER_DEVICE_QUEUE_H_

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>

namespace hearth {

// Gives one device to one job at a time, first come, first served. Safe to call from any thread.
class DeviceQueue {
 public:
  // A job's place in the queue and, once it reaches the front, its turn on the device. Destroying
  // it gives up either. Must not outlive the queue.
  class Place {
   public:
    explicit Place(DeviceQueue& queue);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

    // Returns whether the turn has come, after waiting at most `timeout` for it.
    bool WaitForTurn(std::chrono::milliseconds timeout);

   private:
    DeviceQueue& queue_;
    std::condition_variable at_front_;
    std::list<Place*>::iterator position_;
  };

  struct Load {
    int running = 0;
    int queued = 0;
  };

  Load load() const;

 private:
  mutable std::mutex mutex_;
  std::list<Place*> places_;
};

}  // namespace hearth

#endif  // SERVER_SCHEDULER_DEVICE_QUEUE_H_
