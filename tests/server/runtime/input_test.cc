#include <fcntl.h>

#include <random>
#include <string>
#include <vector>

#include "base/sha256.h"
#include "server/runtime/job_files.h"
#include "server/runtime/line_reader.h"
#include "tests/support/files.h"
#include "tests/support/gzip.h"
#include "tests/support/status.h"

namespace hearth {
namespace {

using testing::FailsWith;
using testing::Gzip;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

absl::StatusOr<std::string> Contents(const std::string& stored) {
  const testing::TempFolder folder;
  const std::string digest = Sha256::Of(stored);
  const JobFiles files({{"data.gz", digest, folder.Write("blob", stored)}}, folder.Path("job"));
  HEARTH_ASSIGN_OR_RETURN(const File file, files.Open(digest, [] { return absl::OkStatus(); }));
  std::string contents(file.Size().value_or(0), '\0');
  HEARTH_RETURN_IF_ERROR(file.ReadAt(0, contents).status());
  return contents;
}

std::string RandomText(size_t size) {
  std::mt19937 random(size);
  std::string text(size, '\0');
  for (char& c : text) c = static_cast<char>('0' + random() % 64);
  return text;
}

TEST(JobFiles, GzipIsExpandedWhateverItsSizeMembersOrPadding) {
  for (const size_t size : {0, 1, 70'000, 1 << 20, 2'500'001}) {
    const std::string text = RandomText(size);
    const std::string packed = Gzip(text);
    EXPECT_TRUE(Contents(text).value() == text) << size;
    EXPECT_TRUE(Contents(packed).value() == text) << size;
    EXPECT_TRUE(Contents(packed + std::string(700, '\0')).value() == text) << size;
    EXPECT_TRUE(Contents(packed + Gzip("") + Gzip("end")).value() == text + "end") << size;
  }
}

TEST(JobFiles, GzipCutAnywhereIsRefused) {
  const std::string packed = Gzip(RandomText(300));
  for (size_t size = 2; size < packed.size(); ++size) {
    EXPECT_TRUE(FailsWith(Contents(packed.substr(0, size)), kInvalid, "data.gz: the gzip")) << size;
  }
}

TEST(JobFiles, DamagedGzipIsRefused) {
  std::string packed = Gzip(RandomText(5000));
  EXPECT_TRUE(FailsWith(Contents(packed + "more"), kInvalid, "followed by something else"));
  packed[packed.size() - 6] ^= 1;  // In the CRC.
  EXPECT_TRUE(FailsWith(Contents(packed), kInvalid, "damaged"));
}

TEST(LineReader, EveryLineEndGivesTheSameLinesAndNumbers) {
  std::mt19937 random(5);
  std::vector<std::string> lines(3000);
  for (std::string& line : lines) line = RandomText(random() % 4 == 0 ? 0 : random() % 600);
  lines.back() = "the last has no end";
  const testing::TempFolder folder;
  for (const std::string end : {"\n", "\r\n", "\r", " \t\n"}) {
    std::string text(kByteOrderMark);
    for (const std::string& line : lines) text += line + end;
    text.resize(text.size() - end.size());
    ASSERT_OK_AND_ASSIGN(const File file, File::Open(folder.Write("text", text), O_RDONLY));
    LineReader reader(file);
    std::vector<std::string> found(lines.size());
    for (std::string_view line; reader.Next(line);) found.at(reader.line_number() - 1) = line;
    EXPECT_OK(reader.status());
    EXPECT_TRUE(found == lines);
  }
}

TEST(LineReader, ALineWithoutEndIsRefused) {
  const testing::TempFolder folder;
  const std::string path = folder.Write("text", "a\n" + std::string(1 << 20, 'b'));
  ASSERT_OK_AND_ASSIGN(const File file, File::Open(path, O_RDONLY));
  LineReader reader(file);
  std::string_view line;
  EXPECT_TRUE(reader.Next(line));
  EXPECT_FALSE(reader.Next(line));
  EXPECT_TRUE(FailsWith(reader.status(), kInvalid, "line 2 is longer"));
}

}  // namespace
}  // namespace hearth
