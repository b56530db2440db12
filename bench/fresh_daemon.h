#ifndef BENCH_FRESH_DAEMON_H_
#define BENCH_FRESH_DAEMON_H_

#include <memory>
#include <string>
#include <vector>

#include "bench/measure.h"
#include "client/cpp/client.h"

namespace hearth::bench {

struct JobRun {
  CommandRun command;
  v1::Job job;
};

// A private daemon with an empty store and cache, on the cores of the thread that starts it. It is
// stopped and its state removed with the object.
class FreshDaemon {
 public:
  // Its state goes under `folder`. Returns once its workers are ready.
  static absl::StatusOr<std::unique_ptr<FreshDaemon>> Start(const std::string& folder);
  ~FreshDaemon();

  Client& client() { return client_; }

  // Times the whole command `hearth ARGUMENTS --device DEVICE`.
  absl::StatusOr<CommandRun> TimeJob(const std::vector<std::string>& arguments,
                                     const std::string& device);

  // The same with --json, which is slow to print for a large result.
  absl::StatusOr<JobRun> RunJob(const std::vector<std::string>& arguments,
                                const std::string& device);

  // The peaks of the daemon, of the worker of `device` and of the largest command so far, summed.
  absl::StatusOr<int64_t> PeakBytes(const std::string& device);

 private:
  FreshDaemon(std::string home, Client client)
      : home_(std::move(home)), client_(std::move(client)) {}

  std::string home_;
  Client client_;
  int64_t client_peak_bytes_ = 0;
};

}  // namespace hearth::bench

#endif  // BENCH_FRESH_DAEMON_H_
