#ifndef SERVER_DAEMON_REQUEST_CHECKS_H_
#define SERVER_DAEMON_REQUEST_CHECKS_H_

#include <string>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "hearth/v1/job.pb.h"

// What the daemon can say of a request without knowing any workload. Errors are INVALID_ARGUMENT.

namespace hearth {

// Refuses fields and enum values that this build does not know, at any depth.
absl::Status CheckKnownFields(const google::protobuf::Message& message);

absl::Status CheckDigest(const std::string& digest);

// A relative name that stays inside its folder.
absl::Status CheckName(const std::string& name);

// Checks the inputs, and that there is a workload.
absl::Status CheckSpec(const v1::JobSpec& spec);

// The name of the field that is set in the spec's `workload`, or "".
std::string WorkloadName(const v1::JobSpec& spec);

// Part of a caller's `text`, short and printable, in quotes.
std::string Quoted(const std::string& text);

}  // namespace hearth

#endif  // SERVER_DAEMON_REQUEST_CHECKS_H_
