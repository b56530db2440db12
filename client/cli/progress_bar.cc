#include "client/cli/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <string>

#include "absl/strings/str_format.h"
#include "base/process.h"
#include "base/text.h"
#include "client/cli/print.h"

namespace hearth::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval(100);
constexpr int kBarWidth = 30;
constexpr const char* kEraseLine = "\r\033[K";

}  // namespace

ProgressBar::ProgressBar()
    : enabled_(::isatty(STDERR_FILENO) == 1 && Environment("TERM") != "dumb") {}

void ProgressBar::Update(const v1::Progress& progress) {
  if (!enabled_ || (drawn_ && progress.stage() == stage_ && Clock::now() < next_draw_)) return;
  stage_ = progress.stage();
  next_draw_ = Clock::now() + kRedrawInterval;
  std::string line = absl::StrFormat("%-16s", Printable(stage_));
  if (progress.has_fraction() && progress.fraction() >= 0) {
    const double fraction = std::min(progress.fraction(), 1.0);
    const std::string filled(static_cast<size_t>(fraction * kBarWidth), '#');
    absl::StrAppendFormat(&line, " [%-*s] %3.0f%%", kBarWidth, filled, 100 * fraction);
  }
  PrintToStderr(kEraseLine + line);
  drawn_ = true;
}

void ProgressBar::Erase() {
  if (drawn_) PrintToStderr(kEraseLine);
  drawn_ = false;
}

}  // namespace hearth::cli
