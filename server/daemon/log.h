#ifndef SERVER_DAEMON_LOG_H_
#define SERVER_DAEMON_LOG_H_

#include <string>

// The daemon's log, on standard error. Messages are made printable, so they may hold users' text.

namespace hearth {

void LogInfo(const std::string& message);
void LogWarning(const std::string& message);

}  // namespace hearth

#endif  // SERVER_DAEMON_LOG_H_
