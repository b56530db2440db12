#include "server/daemon/log.h"

#include <memory>

#include "base/text.h"
#include "spdlog/logger.h"
#include "spdlog/sinks/stdout_sinks.h"

namespace hearth {
namespace {

void Log(spdlog::level::level_enum level, const std::string& message) {
  static spdlog::logger logger("hearthd", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  const std::string line = Printable(message);
  logger.log(level, spdlog::string_view_t(line));
}

}  // namespace

void LogInfo(const std::string& message) { Log(spdlog::level::info, message); }

void LogWarning(const std::string& message) { Log(spdlog::level::warn, message); }

}  // namespace hearth
