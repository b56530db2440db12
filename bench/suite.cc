#include "bench/suite.h"

#include <cstdio>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace hearth::bench {

std::string Place::Name() const {
  if (device != "cpu") return device;
  return absl::StrFormat("cpu, %d core%s", cores, cores == 1 ? "" : "s");
}

void Report(const std::string& what, const std::string& figure, const std::string& target) {
  absl::PrintF("  %-44s %s%s\n", what, figure, target.empty() ? "" : "  (target: " + target + ")");
  std::fflush(stdout);
}

std::string Stages(const v1::Report& report) {
  return absl::StrJoin(report.stages(), ", ", [](std::string* out, const v1::Stage& stage) {
    absl::StrAppendFormat(out, "%s %.1f ms", stage.name(), 1e3 * stage.seconds());
  });
}

}  // namespace hearth::bench
