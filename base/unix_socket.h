#ifndef BASE_UNIX_SOCKET_H_
#define BASE_UNIX_SOCKET_H_

#include <sys/types.h>

#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace hearth {

// Stream sockets in the file system. They do not block, and the folder's path may be of any length.

// Replaces any socket at `path`, so hold a lock first. `mode` says who may connect.
absl::StatusOr<File> ListenOnUnixSocket(const std::string& path, mode_t mode);

absl::StatusOr<File> ConnectToUnixSocket(const std::string& path);

// The user at the other end, as the kernel recorded it when the connection was made.
absl::StatusOr<uid_t> PeerUser(const File& socket);

}  // namespace hearth

#endif  // BASE_UNIX_SOCKET_H_
