// `hearth reion` as a user runs it, with the real daemon and worker.

#include <filesystem>

#include "absl/strings/str_split.h"
#include "tests/support/daemon.h"
#include "tests/support/status.h"

namespace hearth {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

TEST(ReionCommand, WritesAFileForEachRedshiftAndReusesItsFields) {
  const testing::TempFolder folder;
  const testing::TestDaemon daemon;
  const auto reion = [&](const std::string& words) {
    return daemon.Hearth(absl::StrSplit("reion " + words, ' '));
  };
  // The file's box must replace that of the template before it, and not that of the one after.
  const std::string file = folder.Write("box.toml", "HII_DIM = 12\nBOX_LEN = 60\n");
  const std::string coeval = "coeval --template simple --template tiny --params " + file;
  EXPECT_THAT(reion(coeval + " --template tiny --redshift 8").out, HasSubstr("32 x 32 x 32 cells"));

  const ProcessResult cold =
      reion(coeval + " --redshift 8,10.5 --redshift 7 --fields all -o " + folder.Path("out.h5"));
  ASSERT_EQ(cold.exit.code, 0) << cold.err;
  EXPECT_THAT(cold.out, HasSubstr("12 x 12 x 12 cells of 5 Mpc"));
  for (const char* name : {"out_z8.h5", "out_z10.5.h5", "out_z7.h5"}) {
    EXPECT_TRUE(std::filesystem::exists(folder.Path(name))) << name;
  }
  const ProcessResult one =
      reion(coeval + " --redshift 7 --fields all -o " + folder.Path("one.h5"));
  EXPECT_TRUE(ReadFile(folder.Path("one.h5")).value() ==
              ReadFile(folder.Path("out_z7.h5")).value());
  EXPECT_THAT(reion(coeval + " --redshift 8 --set F_ESC10=-1.2 --power --uv-redshift 8").out,
              ContainsRegex("Delta.2 in mK.2.*M_UV=-20.*perturbed_field hit"));
  EXPECT_THAT(reion(coeval + " --redshift 8 --initial-density " + folder.Path("one.h5")).out,
              HasSubstr("initial_conditions built"));

  const ProcessResult mistaken = reion(coeval + " --redshift 8 --set F_ESC=-1");
  EXPECT_EQ(mistaken.exit.code, 2);
  EXPECT_THAT(mistaken.err, HasSubstr("the nearest is F_ESC10"));
  EXPECT_THAT(reion("global --template park19 -o " + folder.Path("global.h5")).out,
              HasSubstr("Optical depth"));
  EXPECT_TRUE(std::filesystem::exists(folder.Path("global.h5")));
  EXPECT_EQ(daemon.Status().devices(0).worker_restarts(), 0);
}

}  // namespace
}  // namespace hearth
