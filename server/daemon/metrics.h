#ifndef SERVER_DAEMON_METRICS_H_
#define SERVER_DAEMON_METRICS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "hearth/v1/job.pb.h"
#include "hearth/v1/node.pb.h"

namespace hearth {

// The daemon's Prometheus metrics. Labels hold only names that come from hearth's own code, never a
// caller's text. Safe to call from any thread.
class Metrics {
 public:
  // `status` is asked at each scrape, from another thread, for as long as the object lives.
  explicit Metrics(std::function<v1::NodeStatus()> status);
  ~Metrics();

  // Starts to answer at http://`address`/metrics, and returns the port. Call it at most once.
  absl::StatusOr<int> Serve(const std::string& address);

  // Counts a job that reached a device. `report` matters only if it succeeded.
  void RecordJob(const std::string& workload, const std::string& device,
                 const absl::Status& outcome, const v1::Report& report);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace hearth

#endif  // SERVER_DAEMON_METRICS_H_
