#include "client/cpp/endpoint.h"

#include <unistd.h>

#include <filesystem>

#include "base/process.h"
#include "base/status_macros.h"

namespace hearth {
namespace {

Endpoint NamedServer(const std::string& server) {
  if (server.starts_with("unix:")) return {.address = server.substr(5)};
  const bool tcp = server.find(':') != std::string::npos && server.find('/') == std::string::npos;
  return {.address = server, .tcp = tcp};
}

absl::StatusOr<Endpoint> PrivateEndpoint(const std::string& folder) {
  std::error_code error;
  const std::string state = std::filesystem::absolute(folder, error);
  if (error) return absl::InvalidArgumentError("cannot find " + folder + ": " + error.message());
  return Endpoint{.address = DefaultSocketPath(state), .state = state};
}

}  // namespace

absl::StatusOr<Endpoint> ChooseEndpoint(const ConnectOptions& options,
                                        const std::string& system_socket) {
  if (!options.server.empty()) return NamedServer(options.server);
  if (!options.home.empty()) return PrivateEndpoint(options.home);
  if (const std::string server = Environment("HEARTH_SERVER"); !server.empty()) {
    return NamedServer(server);
  }
  if (const std::string home = Environment("HEARTH_HOME"); !home.empty())
    return PrivateEndpoint(home);
  if (::access(system_socket.c_str(), F_OK) == 0) return Endpoint{.address = system_socket};
  HEARTH_ASSIGN_OR_RETURN(const std::string state, UserStateFolder());
  return PrivateEndpoint(state);
}

std::string MemoFolder(const Endpoint& endpoint) {
  std::string state = endpoint.is_private() ? endpoint.state : Environment("HEARTH_HOME");
  if (state.empty()) state = UserStateFolder().value_or("");
  return state.empty() ? "" : state + "/digests";
}

}  // namespace hearth
