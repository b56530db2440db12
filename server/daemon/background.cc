#include "server/daemon/background.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string_view>
#include <utility>

#include "base/process.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace hearth {
namespace {

constexpr std::string_view kStarted = "started";
constexpr uintmax_t kRotateLogBytes = 8 << 20;

absl::StatusOr<File> OpenLog(const std::string& path) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) > kRotateLogBytes && !error) {
    std::filesystem::rename(path, path + ".1", error);
  }
  return File::Open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW);
}

[[noreturn]] void ExitWithReport(const File& pipe, const std::string& log_path) {
  std::array<char, 4096> buffer;
  const std::string_view report(buffer.data(), pipe.Read(buffer).value_or(0));
  if (report == kStarted) std::_Exit(0);
  std::cerr << "hearthd: "
            << Printable(report.empty() ? "died while starting; see " + log_path : report) << '\n';
  std::_Exit(1);
}

}  // namespace

absl::StatusOr<File> MoveToBackground(const std::string& log_path) {
  HEARTH_ASSIGN_OR_RETURN(const File log, OpenLog(log_path));
  HEARTH_ASSIGN_OR_RETURN(const File nothing, File::Open("/dev/null", O_RDONLY));
  HEARTH_ASSIGN_OR_RETURN(Pipe report, Pipe::Create());
  const pid_t pid = ::fork();
  if (pid < 0) return ErrnoStatus("cannot fork");
  if (pid > 0) {
    report.writer = File();
    ExitWithReport(report.reader, log_path);
  }
  if (::setsid() < 0 || ::chdir("/") != 0 || ::dup2(nothing.descriptor(), STDIN_FILENO) < 0 ||
      ::dup2(log.descriptor(), STDOUT_FILENO) < 0 || ::dup2(log.descriptor(), STDERR_FILENO) < 0) {
    return ErrnoStatus("cannot leave the terminal");
  }
  return std::move(report.writer);
}

void ReportStart(File pipe, const absl::Status& status) {
  pipe.Write(status.ok() ? std::string(kStarted) : std::string(status.message())).IgnoreError();
  pipe.Close().IgnoreError();
}

}  // namespace hearth
