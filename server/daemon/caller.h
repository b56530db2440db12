#ifndef SERVER_DAEMON_CALLER_H_
#define SERVER_DAEMON_CALLER_H_

#include <chrono>
#include <functional>
#include <string>

namespace hearth {

// Who is making a call, and whether they still want the answer.
struct Caller {
  // How long a waiting call may go without asking `cancelled`.
  static constexpr std::chrono::milliseconds kCancelPoll{50};

  // Owns blobs and resident values. A plain name, such as "uid-1000".
  std::string principal;
  // Root, or the daemon's own user.
  bool admin = false;
  std::function<bool()> cancelled;
};

}  // namespace hearth

#endif  // SERVER_DAEMON_CALLER_H_
