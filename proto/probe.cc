#include "proto/probe.h"

#include <chrono>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "base/text.h"

namespace hearth {

absl::StatusOr<internal::Probe> ProbeWorker(const std::string& path) {
  // A driver without persistence mode takes seconds to wake each GPU.
  constexpr std::chrono::seconds kPatience(120);
  const absl::StatusOr<ProcessResult> result = RunProcess({path, "--probe"}, kPatience);
  if (!result.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat(result.status().message(),
                     "; install hearth-worker beside hearthd, or name it in HEARTH_WORKER"));
  }
  if (result->exit.code != 0) {
    const std::string words(absl::StripAsciiWhitespace(result->err));
    return absl::FailedPreconditionError(
        Printable(absl::StrCat(path, " --probe ", result->exit.Describe(), ": ", words)));
  }
  internal::Probe probe;
  if (result->out.size() < sizeof(uint32_t) ||
      !probe.ParseFromString(result->out.substr(sizeof(uint32_t))) || probe.devices().empty()) {
    return absl::FailedPreconditionError(Printable(path) +
                                         " --probe listed no device; is it a hearth-worker?");
  }
  return probe;
}

}  // namespace hearth
