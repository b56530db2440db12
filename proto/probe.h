#ifndef PROTO_PROBE_H_
#define PROTO_PROBE_H_

#include <string>

#include "absl/status/statusor.h"
#include "hearth/internal/worker.pb.h"

namespace hearth {

// Asks the worker program at `path` which devices and libraries this machine has.
absl::StatusOr<internal::Probe> ProbeWorker(const std::string& path);

}  // namespace hearth

#endif  // PROTO_PROBE_H_
