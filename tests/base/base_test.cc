#include <string>

#include "base/file.h"
#include "base/sha256.h"
#include "base/text.h"
#include "tests/support/files.h"
#include "tests/support/status.h"

namespace hearth {
namespace {

TEST(Sha256, MatchesTheExampleInFips180) {
  EXPECT_EQ(Sha256::Of("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(IsDigest, RefusesWhatCouldLeaveAFolder) {
  EXPECT_TRUE(IsDigest(Sha256::Of("")));
  EXPECT_FALSE(IsDigest("../" + std::string(61, 'a')));
  EXPECT_FALSE(IsDigest(std::string(64, 'A')));
  EXPECT_FALSE(IsDigest(std::string(63, 'a')));
}

TEST(Text, NumbersReadAsPeopleWriteThem) {
  EXPECT_EQ(WithCommas(999), "999");
  EXPECT_EQ(WithCommas(-123456), "-123,456");
  EXPECT_EQ(WithCommas(1234567), "1,234,567");
  EXPECT_EQ(HumanBytes(1023), "1023 B");
  EXPECT_EQ(HumanBytes(1572864), "1.5 MiB");
}

TEST(Printable, KeepsUtf8AndEscapesTheRest) {
  EXPECT_EQ(Printable("1.8 Å 結晶"), "1.8 Å 結晶");
  EXPECT_EQ(Printable("a\n\x1b[2J"), "a\\x0a\\x1b[2J");
  EXPECT_EQ(Printable("\xc5 \xc0\xaf \xed\xa0\x80"), "\\xc5 \\xc0\\xaf \\xed\\xa0\\x80");
}

TEST(File, ReadsBackWhatWasWritten) {
  const testing::TempFolder folder;
  const std::string contents(16384 * 3, 'x');
  ASSERT_OK_AND_ASSIGN(const std::string read, ReadFile(folder.Write("a", contents)));
  EXPECT_EQ(read, contents);
  EXPECT_TRUE(testing::FailsWith(ReadFile(folder.Path("b")), absl::StatusCode::kNotFound, "/b"));
}

}  // namespace
}  // namespace hearth
