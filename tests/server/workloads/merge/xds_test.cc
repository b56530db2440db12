#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "tests/server/workloads/merge/test_data.h"
#include "tests/support/status.h"

namespace hearth::merge {
namespace {

using testing::FailsWith;

constexpr const char* kFile = R"(!FORMAT=XDS_ASCII    MERGE=FALSE    FRIEDEL'S_LAW=TRUE
!OSCILLATION_RANGE=  0.500000
!STARTING_ANGLE=    10.000
!STARTING_FRAME=       1
!SPACE_GROUP_NUMBER=   19
!UNIT_CELL_CONSTANTS=    30.000    40.000    50.000  90.000  90.000  90.000
!NUMBER_OF_ITEMS_IN_EACH_DATA_RECORD=8
!ITEM_H=1
!ITEM_K=2
!ITEM_L=3
!ITEM_IOBS=4
!ITEM_SIGMA(IOBS)=5
!ITEM_XD=6
!ITEM_ZD=7
!ITEM_PEAK=8
!END_OF_HEADER
     1    -2     3  1.280E+02  8.000E+00  2094.2      6.4  92
     1     2     4 -4.000E+00  2.000E+00  2094.2      0.0  75
     1     2     5  1.000E+02 -8.000E+00  2094.2      6.4 100
     1     2     6  1.000E+02  8.000E+00  2094.2      6.4  74
     1     2     7        NaN  8.000E+00  2094.2      6.4 100
     0     0     0  1.000E+02  8.000E+00  2094.2      6.4 100
!END_OF_DATA
)";

constexpr const char* kRows = R"(30 40 50 90 90 90
1 -2 3, frame 7 of sweep 0 at 13.250: 0x1p+7 0x1p+3 0x1p+0
1 2 4, frame 1 of sweep 0 at 10.250: -0x1p+2 0x1p+1 0x1p+0)";

std::string Read(const std::string& text) {
  const absl::StatusOr<UnmergedFile> file = Parse(text);
  return file.ok() ? Dump(*file) : file.status().ToString();
}

::testing::AssertionResult Refused(const std::string& text, const std::string& message) {
  return FailsWith(Parse(text), absl::StatusCode::kInvalidArgument, "data: " + message);
}

TEST(Xds, KeepsSoundRowsAndCountsTheRest) {
  ASSERT_OK_AND_ASSIGN(const UnmergedFile file, Parse(kFile));
  EXPECT_EQ(Dump(file), kRows);
  EXPECT_EQ(file.header.space_group, "19");
  EXPECT_EQ(file.dropped.misfit, 1);
  EXPECT_EQ(file.dropped.incomplete, 1);
  EXPECT_EQ(file.dropped.invalid, 2);
}

TEST(Xds, ReadsTheSameHoweverItWasSaved) {
  EXPECT_EQ(Read(absl::StrReplaceAll(kFile, {{"\n", "\r\n"}})), kRows);
  EXPECT_EQ(Read(absl::StrReplaceAll(kFile, {{"\n", "\r"}})), kRows);
  EXPECT_EQ(Read(absl::StrReplaceAll(kFile, {{"\n", "  \n\n "}})), kRows);
  EXPECT_EQ(Read(absl::StrReplaceAll(kFile, {{" ", "\t"}})), kRows);
  EXPECT_EQ(Read(absl::StrReplaceAll(kFile, {{"=", " = "}})), kRows);
  EXPECT_EQ(Read(absl::AsciiStrToLower(kFile)), kRows);
  EXPECT_EQ(Read("\xef\xbb\xbf\n" + std::string(kFile) + "\x1a"), kRows);
  EXPECT_EQ(Read(Replaced(kFile, "DATA\n", "DATA")), kRows);
  EXPECT_EQ(Read(Replaced(kFile, "4 -4.000E+00", "4-4.000E+00")), kRows);
  EXPECT_EQ(Read(Replaced(kFile, "2094.2", "******")), kRows);
  EXPECT_EQ(Read(Replaced(kFile, "  92\n", "  92\n! 1 1 1 taken out\n")), kRows);
}

TEST(Xds, ColumnsComeFromTheHeader) {
  const std::string swapped = Replaced(Replaced(kFile, "H=1", "H=3"), "L=3", "L=1");
  ASSERT_OK_AND_ASSIGN(const UnmergedFile file, Parse(swapped));
  EXPECT_EQ(file.rows[0].index, (Miller{3, -2, 1}));
}

TEST(Xds, EachSetOfXscaleIsASweepWithItsOwnScan) {
  std::string text = Replaced(kFile, "ITEM_PEAK", "ITEM_ISET");
  text = Replaced(text, "!END_OF_HEADER",
                  "! ISET= 92 STARTING_ANGLE= 100 OSCILLATION_RANGE= -2\n"
                  "! ISET= 92 UNIT_CELL_CONSTANTS= 31 41 51 90 90 90\n!END_OF_HEADER");
  EXPECT_THAT(Read(text),
              ::testing::StartsWith("30 40 50 90 90 90\n1 -2 3, frame 7 of sweep 2 at 87.000"));
}

TEST(Xds, FaultsAreNamedWithTheirLine) {
  EXPECT_TRUE(Refused(Replaced(kFile, "1.280E+02", "1,280E+02"), "line 17: IOBS is \"1,280E+02\""));
  EXPECT_TRUE(Refused(Replaced(kFile, "  75\n", "\n"), "line 18: there are 7 items"));
  EXPECT_TRUE(Refused(Replaced(kFile, "  75\n", " 75 1\n"), "line 18: there are 9 items"));
  EXPECT_TRUE(Refused(Replaced(kFile, "    -2", " -4096"), "line 17: the index 1 -4096 3"));
  EXPECT_TRUE(Refused(Replaced(kFile, "    -2", "   2.5"), "line 17: the index 1 2.5 3"));
  EXPECT_TRUE(Refused(Replaced(kFile, "  6.4", " 1e30"), "line 17: ZD"));
  EXPECT_TRUE(Refused(Replaced(kFile, "!END_OF_DATA", ""), "line 23: the data stop without"));
  EXPECT_TRUE(Refused(std::string(kFile) + kFile, "line 40: there are more data"));
  EXPECT_TRUE(Refused(Replaced(kFile, "MERGE=FALSE", "MERGE=TRUE"), "line 1: MERGE=TRUE"));
  EXPECT_TRUE(Refused(Replaced(kFile, "  90.000\n", "\n"), "line 6: UNIT_CELL_CONSTANTS= needs 6"));
  EXPECT_TRUE(Refused(Replaced(kFile, "30.000", "-30.00"), "UNIT_CELL_CONSTANTS: the cell -30"));
  EXPECT_TRUE(
      Refused(Replaced(kFile, "90.000  90.000  90.000", "30 40 100"), "UNIT_CELL_CONSTANTS"));
  EXPECT_TRUE(Refused(Replaced(kFile, "!ITEM_IOBS=4\n", ""), "the header has no !ITEM_IOBS"));
  EXPECT_TRUE(Refused(Replaced(kFile, "HEADER\n", "HEADER\n!END_OF_DATA\n"), "it is empty"));
  EXPECT_TRUE(Refused(Replaced(kFile, "ZD=7", "ZD=9"), "ITEM_ZD=9"));
  EXPECT_TRUE(Refused("!OUTPUT_FILE=INTEGRATE.HKL\n", "line 1: INTEGRATE.HKL is not read"));
}

TEST(Xds, AFileCutAnywhereIsRefused) {
  const std::string text = kFile;
  for (size_t size = 0; size + 1 < text.size(); ++size) {
    EXPECT_TRUE(Refused(text.substr(0, size), "")) << size;
  }
}

TEST(Formats, OtherFilesAreNamedForWhatTheyAre) {
  EXPECT_TRUE(Refused("", "the file is empty"));
  EXPECT_TRUE(Refused(std::string("\xff\xfe!\0F\0", 6), "the file is UTF-16"));
  EXPECT_TRUE(Refused("BZh91AY", "only one layer of gzip"));
  EXPECT_TRUE(Refused("data_1gxt\n", "this is not an unmerged MTZ or XDS_ASCII file"));
}

}  // namespace
}  // namespace hearth::merge
