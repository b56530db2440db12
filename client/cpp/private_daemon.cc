#include "client/cpp/private_daemon.h"

#include <chrono>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/byte_size.h"
#include "base/daemon_paths.h"
#include "base/folder.h"
#include "base/lock_file.h"
#include "base/process.h"
#include "base/status_macros.h"
#include "base/version.h"

namespace hearth {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kStartTime(150);
constexpr std::chrono::seconds kIdleExit = std::chrono::hours(8);

class PrivateDaemon {
 public:
  PrivateDaemon(const Endpoint& endpoint, const ConnectOptions& options, Approach approach)
      : endpoint_(endpoint), options_(options), approach_(approach) {}

  absl::StatusOr<std::unique_ptr<Connection>> Connect(const std::stop_token& stop) {
    if (!options_.start_daemon || approach_ == Approach::kToStop)
      return Connection::Open(endpoint_);
    while (!stop.stop_requested()) {
      absl::StatusOr<std::unique_ptr<Connection>> connection = TryConnect();
      if (!absl::IsUnavailable(connection.status()) || Clock::now() > deadline_) return connection;
      HEARTH_ASSIGN_OR_RETURN(const bool started, StartIfAbsent());
      if (!started) std::this_thread::sleep_for(pause_);
    }
    return absl::CancelledError("cancelled");
  }

 private:
  // Fails with UNAVAILABLE when it is worth trying again.
  absl::StatusOr<std::unique_ptr<Connection>> TryConnect() {
    HEARTH_ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection, Connection::Open(endpoint_));
    HEARTH_ASSIGN_OR_RETURN(const v1::NodeStatus status, connection->GetStatus());
    if (approach_ == Approach::kAgain) {
      if (status.draining()) return WaitForDrain(status);
    } else if (!status.draining() && IsOutdated(status)) {
      HEARTH_ASSIGN_OR_RETURN(const auto drain, connection->Drain(/*only_if_idle=*/true));
      if (drain.draining()) {
        approach_ = Approach::kAgain;
        return absl::UnavailableError("the daemon of another build has not stopped");
      }
      Notify(absl::StrCat("the daemon is of another build, ", status.version(),
                          ", and will be replaced when it has no jobs"));
    } else {
      NoteIgnoredSettings(status);
    }
    return connection;
  }

  absl::Status WaitForDrain(const v1::NodeStatus& status) {
    constexpr std::chrono::milliseconds kLongPause(100);
    if (status.jobs() > 0 && pause_ != kLongPause) {
      Notify("the daemon is stopping; waiting for its jobs to end, to start another");
      pause_ = kLongPause;
    }
    deadline_ = Clock::now() + kStartTime;
    return absl::UnavailableError("the daemon is stopping");
  }

  // A program linked with an older library would otherwise replace the daemon with itself each
  // time.
  bool IsOutdated(const v1::NodeStatus& status) const {
    if (status.version() == Version()) return false;
    const absl::StatusOr<ProcessResult> installed =
        RunProcess({Program(), "--version"}, kStartTime);
    return installed.ok() && installed->exit.code == 0 &&
           installed->out != absl::StrCat("hearthd ", status.version(), "\n");
  }

  void NoteIgnoredSettings(const v1::NodeStatus& status) const {
    const auto note = [&](const char* variable) {
      Notify(absl::StrCat("the running daemon was not started with ", variable, "=",
                          Environment(variable), "; run `hearth stop` for it to take effect"));
    };
    int threads = 0;
    if (const std::string text = Environment("HEARTH_THREADS");
        !text.empty() && (!absl::SimpleAtoi(text, &threads) || threads != status.threads())) {
      note("HEARTH_THREADS");
    }
    if (const std::string text = Environment("HEARTH_BUDGET");
        !text.empty() && ParseByteSize(text).value_or(-1) != status.budget_bytes()) {
      note("HEARTH_BUDGET");
    }
    // Unset means every GPU, and empty means none.
    const char* gpus = std::getenv("CUDA_VISIBLE_DEVICES");
    if (gpus != nullptr ? !status.has_visible_gpus() || status.visible_gpus() != gpus
                        : status.has_visible_gpus()) {
      Notify(
          "the running daemon was started with another CUDA_VISIBLE_DEVICES; run `hearth stop`, or "
          "set HEARTH_HOME for a daemon of this job's own");
    }
  }

  // Returns false if a daemon exists, or another client is starting one.
  absl::StatusOr<bool> StartIfAbsent() const {
    if (const absl::Status made = MakePrivateFolder(endpoint_.state); !made.ok())
      return Failure(made);
    const absl::StatusOr<LockFile> lock = LockFile::TryAcquire(endpoint_.state + "/start.lock");
    if (absl::IsAlreadyExists(lock.status())) return false;
    if (!lock.ok()) return Failure(lock.status());
    if (LockFile::IsHeld(SocketLockPath(endpoint_.address))) return false;

    const absl::StatusOr<ProcessResult> result =
        RunProcess({Program(), "--background", "--state", endpoint_.state, "--idle-exit",
                    std::to_string(kIdleExit.count())},
                   kStartTime);
    if (!result.ok()) return Failure(result.status());
    if (result->exit.code == 0) return true;
    // A client that was interrupted while starting a daemon leaves it to come up by itself.
    if (absl::StrContains(result->err, "another hearthd serves")) return false;
    std::string words(absl::StripPrefix(absl::StripAsciiWhitespace(result->err), "hearthd: "));
    if (words.empty()) words = "hearthd " + result->exit.Describe();
    const auto code = result->exit.code == 2 ? absl::StatusCode::kInvalidArgument
                                             : absl::StatusCode::kUnavailable;
    return absl::Status(code, "cannot start a daemon: " + words);
  }

  static absl::Status Failure(const absl::Status& cause) {
    return absl::UnavailableError(absl::StrCat("cannot start a daemon: ", cause.message()));
  }

  std::string Program() const {
    return options_.daemon_program.empty() ? FindProgram("hearthd") : options_.daemon_program;
  }

  void Notify(const std::string& notice) const {
    if (options_.on_notice) options_.on_notice(notice);
  }

  const Endpoint& endpoint_;
  const ConnectOptions& options_;
  Approach approach_;
  Clock::time_point deadline_ = Clock::now() + kStartTime;
  std::chrono::milliseconds pause_{5};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> ConnectToPrivateDaemon(const Endpoint& endpoint,
                                                                   const ConnectOptions& options,
                                                                   Approach approach,
                                                                   const std::stop_token& stop) {
  return PrivateDaemon(endpoint, options, approach).Connect(stop);
}

}  // namespace hearth
