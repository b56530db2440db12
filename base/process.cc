#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace hearth {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

milliseconds TimeLeft(Clock::time_point deadline) {
  return std::max(milliseconds(0), std::chrono::ceil<milliseconds>(deadline - Clock::now()));
}

}  // namespace

std::string ProcessExit::Describe() const {
  if (signal == 0) return absl::StrCat("exited with code ", code);
  const char* words = ::sigdescr_np(signal);
  return absl::StrCat("was killed by signal ", signal, " (", words != nullptr ? words : "?", ")");
}

absl::StatusOr<Process> Process::Start(const std::vector<std::string>& arguments,
                                       const std::map<int, int>& descriptors) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    ::posix_spawn_file_actions_destroy(&actions);
    ::posix_spawnattr_destroy(&attributes);
  };

  const int end = std::max(3, descriptors.empty() ? 0 : descriptors.rbegin()->first + 1);
  // Copies above the child's numbers, so that filling one cannot overwrite the source of another.
  std::vector<File> copies;
  for (int number = 0; number < end; ++number) {
    const auto source = descriptors.find(number);
    if (source == descriptors.end()) {
      ::posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
      continue;
    }
    const int copy = ::fcntl(source->second, F_DUPFD_CLOEXEC, end);
    if (copy < 0) return ErrnoStatus("cannot start " + Printable(arguments[0]));
    copies.emplace_back(copy, "a child's descriptor");
    ::posix_spawn_file_actions_adddup2(&actions, copy, number);
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, end);

  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> owned = arguments;
  std::vector<char*> argv(owned.size() + 1, nullptr);
  std::ranges::transform(owned, argv.begin(), [](std::string& text) { return text.data(); });
  pid_t pid = 0;
  const int error =
      ::posix_spawn(&pid, owned[0].c_str(), &actions, &attributes, argv.data(), environ);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start " + Printable(arguments[0]));
  return Process(pid);
}

Process::Process(Process&& other) noexcept
    : pid_(other.pid_), exit_(std::exchange(other.exit_, ProcessExit{})) {}

Process::~Process() { Wait(milliseconds(0)); }

void Process::Signal(int signal) const {
  if (!exit_) ::kill(pid_, signal);
}

ProcessExit Process::Wait(milliseconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  std::chrono::microseconds pause(100);
  while (!exit_) {
    const bool late = Clock::now() >= deadline;
    int status = 0;
    pid_t ended = ::waitpid(pid_, &status, WNOHANG);
    if (ended == 0 && late) {
      Signal(SIGKILL);
      ended = ::waitpid(pid_, &status, 0);
    }
    if (ended == 0) {
      std::this_thread::sleep_for(pause);
      pause = std::min<std::chrono::microseconds>(2 * pause, milliseconds(10));
    } else if (ended > 0 && WIFSIGNALED(status)) {
      exit_ = {.code = 128 + WTERMSIG(status), .signal = WTERMSIG(status)};
    } else if (ended > 0 || errno != EINTR) {
      // In a program that ignores SIGCHLD the status is lost, and reads as success.
      exit_ = {.code = WEXITSTATUS(status)};
    }
  }
  return *exit_;
}

absl::StatusOr<Pipe> Pipe::Create() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoStatus("cannot create a pipe");
  return Pipe{.reader = File(ends[0], "a pipe"), .writer = File(ends[1], "a pipe")};
}

CapturedProcess::CapturedProcess(Process process, File out, File err)
    : process_(std::move(process)), out_(std::move(out)), err_(std::move(err)) {}

absl::StatusOr<CapturedProcess> CapturedProcess::Start(const std::vector<std::string>& arguments) {
  HEARTH_ASSIGN_OR_RETURN(Pipe out, Pipe::Create());
  HEARTH_ASSIGN_OR_RETURN(Pipe err, Pipe::Create());
  const std::map<int, int> descriptors = {{STDOUT_FILENO, out.writer.descriptor()},
                                          {STDERR_FILENO, err.writer.descriptor()}};
  HEARTH_ASSIGN_OR_RETURN(Process process, Process::Start(arguments, descriptors));
  return CapturedProcess(std::move(process), std::move(out.reader), std::move(err.reader));
}

ProcessResult CapturedProcess::Finish(milliseconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  ProcessResult result;
  const std::array<std::string*, 2> texts = {&result.out, &result.err};
  std::array<pollfd, 2> streams = {pollfd{.fd = out_.descriptor(), .events = POLLIN},
                                   pollfd{.fd = err_.descriptor(), .events = POLLIN}};
  while ((streams[0].fd >= 0 || streams[1].fd >= 0) && Clock::now() < deadline) {
    const auto timeout = static_cast<int>(TimeLeft(deadline).count());
    if (::poll(streams.data(), streams.size(), timeout) <= 0) continue;
    for (size_t i = 0; i < streams.size(); ++i) {
      if (streams[i].revents == 0) continue;
      std::array<char, 4096> buffer;
      const ssize_t count = ::read(streams[i].fd, buffer.data(), buffer.size());
      if (count > 0) {
        texts[i]->append(buffer.data(), count);
      } else if (count == 0 || errno != EINTR) {
        streams[i].fd = -1;
      }
    }
  }
  result.exit = process_.Wait(TimeLeft(deadline));
  return result;
}

absl::StatusOr<ProcessResult> RunProcess(const std::vector<std::string>& arguments,
                                         milliseconds patience) {
  HEARTH_ASSIGN_OR_RETURN(CapturedProcess child, CapturedProcess::Start(arguments));
  return child.Finish(patience);
}

std::string FindProgram(const std::string& name) {
  std::error_code ignored;
  std::string beside =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / name;
  if (::access(beside.c_str(), X_OK) == 0) return beside;
  const std::string folders = Environment("PATH");
  for (const absl::string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    std::string path = absl::StrCat(folder, "/", name);
    if (::access(path.c_str(), X_OK) == 0) return path;
  }
  return beside;
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace hearth
