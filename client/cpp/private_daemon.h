#ifndef CLIENT_CPP_PRIVATE_DAEMON_H_
#define CLIENT_CPP_PRIVATE_DAEMON_H_

#include <cstdint>
#include <memory>
#include <stop_token>

#include "absl/status/statusor.h"
#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "client/cpp/endpoint.h"

namespace hearth {

enum class Approach : uint8_t {
  // Replace an idle daemon of another build. Accept one that is draining: it still answers
  // questions.
  kFirst,
  // The last connection failed. Wait for a draining daemon to go, and accept any build.
  kAgain,
  // Accept whatever is there, and start nothing.
  kToStop,
};

// Connects to the daemon in `endpoint.state`, starting one if there is none and `options` allow it.
// Any number of processes may do so at once, and end up with the same daemon.
absl::StatusOr<std::unique_ptr<Connection>> ConnectToPrivateDaemon(const Endpoint& endpoint,
                                                                   const ConnectOptions& options,
                                                                   Approach approach,
                                                                   const std::stop_token& stop);

}  // namespace hearth

#endif  // CLIENT_CPP_PRIVATE_DAEMON_H_
