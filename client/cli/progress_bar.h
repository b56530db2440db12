#ifndef CLIENT_CLI_PROGRESS_BAR_H_
#define CLIENT_CLI_PROGRESS_BAR_H_

#include <chrono>
#include <string>

#include "hearth/v1/job.pb.h"

namespace hearth::cli {

// One line on standard error that is redrawn as a job goes on, and erased with the object. It draws
// nothing unless that is a terminal.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Erase(); }

  void Update(const v1::Progress& progress);

  // Makes room for other text. The next update draws the bar again.
  void Erase();

 private:
  using Clock = std::chrono::steady_clock;

  const bool enabled_;
  bool drawn_ = false;
  std::string stage_;
  Clock::time_point next_draw_;
};

}  // namespace hearth::cli

#endif  // CLIENT_CLI_PROGRESS_BAR_H_
