#ifndef SERVER_DAEMON_EVENT_STREAM_H_
#define SERVER_DAEMON_EVENT_STREAM_H_

#include <functional>
#include <string>
#include <utility>

#include "hearth/v1/jobs.pb.h"

namespace hearth {

// Numbers one job's events and sends them in batches. Only progress is sent at once, with whatever
// came before it, so a job too short to report any costs one message. Use it from one thread.
class EventStream {
 public:
  using Sender = std::function<void(const v1::RunResponse&)>;

  explicit EventStream(Sender send) : send_(std::move(send)) {}

  void Progress(const v1::Progress& progress);

  // Ignores a warning that the job has given already.
  void Warn(const std::string& warning);

  void Output(v1::FinishedOutput output);

  // The job's report gets every warning given so far, and the stream gets those of the report.
  void Finish(v1::Job job);

  // The events that have not been sent.
  const v1::RunResponse& unsent() const { return unsent_; }

 private:
  v1::JobEvent& Add();

  Sender send_;
  v1::RunResponse unsent_;
  google::protobuf::RepeatedPtrField<std::string> warnings_;
  int last_number_ = 0;
};

}  // namespace hearth

#endif  // SERVER_DAEMON_EVENT_STREAM_H_
