// `hearth sfcalc`, `diffuse`, `diffuse-merge` and `xtraj` as a user runs them.

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/support/daemon.h"
#include "tests/support/status.h"

namespace hearth {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// One carbon atom, at 0 and then at half of the cell along a. With its scattering length of 6.646
// fm, F is that or its negative, so ID is 44.17 where h is odd and 0 elsewhere.
constexpr const char* kEnsemble =
    "CRYST1   10.000    4.000    4.000  90.00  90.00  90.00 P 1\n"
    "MODEL        1\n"
    "ATOM      1  CA  GLY A   1       0.000   0.000   0.000  1.00 10.00           C\n"
    "ENDMDL\n"
    "MODEL        2\n"
    "ATOM      1  CA  GLY A   1       5.000   0.000   0.000  1.00 10.00           C\n"
    "ENDMDL\n";
constexpr const char* kDiffuse = "   1    0    0        44.17\n   2    0    0         0.00\n";

TEST(DiffuseCommands, AgreeWithEachOtherAndXtrajIgnoresNoKeySilently) {
  const testing::TempFolder folder;
  const testing::TestDaemon daemon;
  folder.Write("md.pdb", kEnsemble);
  const auto hearth = [&](const std::string& words) {
    return daemon.Hearth(absl::StrSplit(absl::StrReplaceAll(words, {{"@", folder.Path("")}}), ' '));
  };
  EXPECT_THAT(hearth("sfcalc @md.pdb --d-min 2 --super-mult 2x1x1 -o @f.mtz --map @f.ccp4").out,
              ContainsRegex("5.000 4.000 4.000.*1: C 1.*5.999., with the table it92.*R = "));

  const std::string diffuse = "diffuse @md.pdb @md.pdb --d-min 4.5 --table neutron --direct ";
  EXPECT_EQ(hearth(diffuse + "--last 0 --partial-sum -o @0.mtz").exit.code, 0);
  EXPECT_EQ(hearth(diffuse + "--first 1 --partial-sum -o @1.mtz").exit.code, 0);
  EXPECT_THAT(hearth("diffuse-merge @0.mtz @1.mtz --diffuse @merged.hkl").out,
              ContainsRegex("Frames +2"));
  EXPECT_EQ(ReadFile(folder.Path("merged.hkl")).value_or(""), kDiffuse);

  const std::string xtraj =
      "xtraj top=@md.pdb traj=@md.pdb fcalc=@fc.mtz icalc=@ic.mtz diffuse=@d.hkl";
  const ProcessResult ran =
      hearth(xtraj + " nsteps=2 d_min=4.5 scattering_table=neutron engine=gpu");
  EXPECT_THAT(ran.err, StartsWith("hearth: warning: engine has no effect here"));
  EXPECT_EQ(ReadFile(folder.Path("d.hkl")).value_or(""), kDiffuse);
  EXPECT_THAT(hearth(xtraj + " --dry-run").out,
              ContainsRegex("d_min: 0.9\n.*n_gaussian.*first: 0\n *last: 0\n"));
  for (const auto& [key, message] :
       {std::pair("dmin=2", "'dmin' is not one of xtraj's keys"),
        std::pair("fit=true", "write True or False"), std::pair("last=1 nsteps=2", "not both")}) {
    const ProcessResult refused = hearth(xtraj + " " + key);
    EXPECT_EQ(refused.exit.code, 2);
    EXPECT_THAT(refused.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace hearth
