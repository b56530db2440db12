#ifndef BASE_DAEMON_PATHS_H_
#define BASE_DAEMON_PATHS_H_

#include <string>

#include "absl/status/statusor.h"

// Where a daemon and its clients expect each other.

namespace hearth {

inline constexpr const char* kSystemSocket = "/run/hearth/hearth.sock";

// The state folder of this user's daemon on this host, when nobody names one.
absl::StatusOr<std::string> UserStateFolder();

inline std::string DefaultSocketPath(const std::string& state) { return state + "/hearth.sock"; }

// A daemon holds this lock from before it listens on `socket` until it has stopped.
inline std::string SocketLockPath(const std::string& socket) { return socket + ".lock"; }

inline std::string LogPath(const std::string& state) { return state + "/hearthd.log"; }

}  // namespace hearth

#endif  // BASE_DAEMON_PATHS_H_
