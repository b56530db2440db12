#include <chrono>
#include <csignal>

#include "base/byte_size.h"
#include "base/lock_file.h"
#include "base/process.h"
#include "tests/support/files.h"
#include "tests/support/status.h"

namespace hearth::testing {
namespace {

using absl::StatusCode;

TEST(ParseByteSize, ReadsBinaryAndDecimalUnits) {
  EXPECT_EQ(ParseByteSize("4096").value(), 4096);
  EXPECT_EQ(ParseByteSize("512MiB").value(), 512 << 20);
  EXPECT_EQ(ParseByteSize("8g").value(), int64_t{8} << 30);
  EXPECT_EQ(ParseByteSize("1.5 GB").value(), 1'500'000'000);
  for (const char* text : {"", "0", "-1G", "G", "1X", "1Gx", "1.2.3", "99999999999T"}) {
    EXPECT_TRUE(FailsWith(ParseByteSize(text), StatusCode::kInvalidArgument, "512MiB")) << text;
  }
}

TEST(LockFile, ExcludesOthersUntilItGoes) {
  const TempFolder folder;
  const std::string path = folder.Path("lock");
  {
    ASSERT_OK_AND_ASSIGN(const LockFile lock, LockFile::TryAcquire(path));
    EXPECT_TRUE(LockFile::IsHeld(path));
    EXPECT_TRUE(FailsWith(LockFile::TryAcquire(path), StatusCode::kAlreadyExists, path));
  }
  EXPECT_FALSE(LockFile::IsHeld(path));
  EXPECT_OK(LockFile::TryAcquire(path));
}

TEST(RunProcess, CollectsMoreThanAPipeHoldsFromBothStreams) {
  const std::string script = "head -c 200000 /dev/zero >&2; head -c 100000 /dev/zero; exit 7";
  ASSERT_OK_AND_ASSIGN(const auto result,
                       RunProcess({"/bin/sh", "-c", script}, std::chrono::minutes(2)));
  EXPECT_EQ(result.out.size(), 100000);
  EXPECT_EQ(result.err.size(), 200000);
  EXPECT_EQ(result.exit.Describe(), "exited with code 7");
}

TEST(RunProcess, KillsAChildThatOverstays) {
  ASSERT_OK_AND_ASSIGN(const auto result,
                       RunProcess({"/bin/sleep", "999"}, std::chrono::milliseconds(1)));
  EXPECT_EQ(result.exit.signal, SIGKILL);
}

}  // namespace
}  // namespace hearth::testing
