#include "server/scheduler/admission.h"

#include <algorithm>

#include "base/text.h"

namespace hearth {
namespace {

absl::Status Stopping() {
  return absl::UnavailableError("the daemon is stopping and takes no new work");
}

}  // namespace

void Admission::Release::operator()(Admission* admission) const {
  const std::scoped_lock lock(admission->mutex_);
  --(job ? admission->jobs_ : admission->downloads_);
  admission->last_activity_ = Clock::now();
}

absl::StatusOr<Admission::Ticket> Admission::AdmitJob() {
  const std::scoped_lock lock(mutex_);
  if (draining_) return Stopping();
  if (jobs_ >= max_jobs_) {
    return absl::ResourceExhaustedError("the daemon is at its limit of " + WithCommas(max_jobs_) +
                                        " jobs; try again when some have ended");
  }
  ++jobs_;
  return Ticket(this, {.job = true});
}

Admission::Ticket Admission::AdmitDownload() {
  const std::scoped_lock lock(mutex_);
  ++downloads_;
  return Ticket(this, {.job = false});
}

void Admission::ExpectDownloadUntil(Clock::time_point deadline) {
  const std::scoped_lock lock(mutex_);
  download_expected_until_ = std::max(download_expected_until_, deadline);
}

absl::Status Admission::NoteActivity() {
  const std::scoped_lock lock(mutex_);
  last_activity_ = Clock::now();
  return draining_ ? Stopping() : absl::OkStatus();
}

bool Admission::Drain(bool only_if_idle) {
  const std::scoped_lock lock(mutex_);
  if (!only_if_idle || jobs_ + downloads_ == 0) draining_ = true;
  return draining_;
}

bool Admission::draining() const {
  const std::scoped_lock lock(mutex_);
  return draining_;
}

bool Admission::Drained(Clock::time_point now) const {
  const std::scoped_lock lock(mutex_);
  return draining_ && !Busy(now);
}

Admission::Clock::duration Admission::IdleTime(Clock::time_point now) const {
  const std::scoped_lock lock(mutex_);
  return Busy(now) ? Clock::duration::zero() : now - last_activity_;
}

int Admission::jobs() const {
  const std::scoped_lock lock(mutex_);
  return jobs_;
}

bool Admission::Busy(Clock::time_point now) const {
  return jobs_ + downloads_ > 0 || now < download_expected_until_;
}

}  // namespace hearth
