#ifndef TESTS_SERVER_WORKLOADS_REION_REION_TEST_H_
#define TESTS_SERVER_WORKLOADS_REION_REION_TEST_H_

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/text_format.h"
#include "server/worker/executor.h"
#include "tests/support/device_test.h"
#include "tests/support/files.h"
#include "tests/support/hdf5.h"

namespace hearth::reion {

// A box of 8^3 cells with every stage of the model, in six steps.
inline const std::string kTiny =
    "SOURCE_MODEL=E-INTEGRAL USE_EXP_FILTER=false USE_UPPER_STELLAR_TURNOVER=false "
    "USE_TS_FLUCT=true RECOMB_MODEL=inhomogeneous HII_DIM=8 DIM=16 BOX_LEN=32 R_BUBBLE_MAX=10 "
    "DELTA_R_HII_FACTOR=1.5 N_STEP_TS=4 R_MAX_TS=100 Z_HEAT_MAX=18 ZPRIME_STEP_FACTOR=1.25 ";

// `request` is a ReionRequest in protobuf's text format, and `settings` are apart by spaces.
inline v1::JobSpec SpecOf(const std::string& request, const std::string& settings = "",
                          const std::vector<std::string>& paths = {}) {
  v1::JobSpec spec;
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(request, spec.mutable_reion()));
  for (const auto setting : absl::StrSplit(settings, ' ', absl::SkipEmpty())) {
    spec.mutable_reion()->add_settings(std::string(setting));
  }
  for (const std::string& path : paths) spec.add_inputs()->set_name(path);
  return spec;
}

struct Answer {
  std::unique_ptr<testing::TempFolder> folder = std::make_unique<testing::TempFolder>();
  v1::Job job;

  const v1::ReionResult& result() const { return job.reion(); }
  std::string Path(int output = 0) const { return folder->Path(job.outputs(output).name()); }
  std::string Warnings() const { return absl::StrJoin(job.report().warnings(), "\n"); }

  std::vector<float> Box(const std::string& stage, const std::string& field,
                         int position = 0) const {
    return testing::ReadFloats(folder->Path("coeval_" + std::to_string(position) + ".h5"),
                               stage + "/OutputFields/" + field);
  }

  int Count(const std::string& kind, bool hit) const {
    return static_cast<int>(std::ranges::count_if(job.report().resident(), [&](const auto& use) {
      return use.kind() == kind && use.hit() == hit;
    }));
  }

  // Everything that must repeat.
  std::string Bits() const {
    std::string bits = result().SerializeAsString() + Warnings();
    for (int i = 0; i < job.outputs_size(); ++i) bits += ReadFile(Path(i)).value();
    return bits;
  }
};

inline absl::StatusOr<Answer> RunOn(Executor& executor, const v1::JobSpec& spec) {
  Answer answer;
  HEARTH_ASSIGN_OR_RETURN(answer.job, executor.RunFiles(spec, answer.folder->path()));
  const std::string text = answer.result().DebugString();
  for (const char* bad : {": nan", ": -nan", ": inf", ": -inf"}) {
    EXPECT_EQ(text.find(bad), std::string::npos) << spec.DebugString() << text;
  }
  return answer;
}

}  // namespace hearth::reion

#endif  // TESTS_SERVER_WORKLOADS_REION_REION_TEST_H_
