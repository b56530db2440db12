#ifndef CLIENT_CLI_DIFFUSE_COMMAND_H_
#define CLIENT_CLI_DIFFUSE_COMMAND_H_

#include <string>

#include "base/flags.h"
#include "client/cli/job_command.h"

namespace hearth::cli {

// A request for structure factors or diffuse scattering, as flags or xtraj's keys build it up.
class ScatteringJob {
 public:
  explicit ScatteringJob(v1::JobSpec::WorkloadCase workload);

  v1::SfcalcRequest& sfcalc() { return *request_.spec.mutable_sfcalc(); }
  v1::DiffuseRequest& diffuse() { return *request_.spec.mutable_diffuse(); }
  v1::Scattering& scattering();

  // Returns its position among the inputs.
  int AddInput(const std::string& path);

  // The parser of one field of Scattering, by the field's name.
  Flags::Parser ScatteringParser(const std::string& field);

  // Asks for an output, by its name in the API.
  absl::Status AddOutput(const std::string& name, const std::string& path);
  // The diffuse intensities alone: MTZ if that is how `path` ends, and else text.
  absl::Status AddDiffuseOutput(const std::string& path);

  void AddJobFlags(Flags flags) { job_.AddFlags(flags); }
  absl::Status Run(const Settings& settings);

 private:
  JobRequest request_;
  JobCommand job_;
};

}  // namespace hearth::cli

#endif  // CLIENT_CLI_DIFFUSE_COMMAND_H_
