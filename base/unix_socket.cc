#include "base/unix_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace hearth {
namespace {

// Makes a socket and calls `attach`, which is bind or connect, with the address of `path`.
absl::StatusOr<File> Attach(const std::string& path, decltype(&::connect) attach,
                            const std::string& failure) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string name = path;
  File folder;
  if (name.size() >= sizeof address.sun_path) {
    // An address holds 107 bytes, but /proc gives any open folder a short name.
    const std::filesystem::path whole(path);
    HEARTH_ASSIGN_OR_RETURN(folder, File::Open(whole.parent_path() / ".", O_PATH | O_DIRECTORY));
    name = absl::StrCat("/proc/self/fd/", folder.descriptor(), "/", whole.filename().string());
  }
  if (name.size() >= sizeof address.sun_path) return absl::ErrnoToStatus(ENAMETOOLONG, failure);
  name.copy(address.sun_path, name.size());

  File socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), path);
  if (socket.descriptor() < 0 ||
      attach(socket.descriptor(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      ::fcntl(socket.descriptor(), F_SETFL, O_NONBLOCK) != 0) {
    return ErrnoStatus(failure);
  }
  return socket;
}

}  // namespace

absl::StatusOr<File> ListenOnUnixSocket(const std::string& path, mode_t mode) {
  const std::string failure = "cannot listen on " + path;
  struct stat status{};
  if (::lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) ::unlink(path.c_str());
  HEARTH_ASSIGN_OR_RETURN(File socket, Attach(path, &::bind, failure));
  // Nobody can connect before listen(), so the mode is in force from the start.
  if (::chmod(path.c_str(), mode) != 0 || ::listen(socket.descriptor(), SOMAXCONN) != 0) {
    return ErrnoStatus(failure);
  }
  return socket;
}

absl::StatusOr<File> ConnectToUnixSocket(const std::string& path) {
  return Attach(path, &::connect, "cannot connect to " + path);
}

absl::StatusOr<uid_t> PeerUser(const File& socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (::getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return ErrnoStatus("cannot identify the peer of " + socket.name());
  }
  return credentials.uid;
}

}  // namespace hearth
