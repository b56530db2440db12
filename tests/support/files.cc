#include "tests/support/files.h"

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "base/file.h"
#include "tests/support/status.h"

namespace hearth::testing {

TempFolder::TempFolder() : path_(std::filesystem::temp_directory_path() / "hearth-test-XXXXXX") {
  EXPECT_NE(::mkdtemp(path_.data()), nullptr) << path_;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempFolder::Write(const std::string& name, std::string_view contents) const {
  EXPECT_OK(WriteFile(Path(name), contents));
  return Path(name);
}

std::string ProgramPath(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

std::string ReferencePath(const std::string& name) {
  const char* folder = std::getenv("HEARTH_REFERENCE");
  const bool named = folder != nullptr && *folder != '\0';
  return std::filesystem::path(named ? folder : HEARTH_SOURCE_DIR "/../shared/reference") / name;
}

bool HaveReference() {
  if (std::filesystem::is_directory(ReferencePath(""))) return true;
  if (std::getenv("CI") != nullptr) ADD_FAILURE() << "CI needs " << ReferencePath("");
  return false;
}

}  // namespace hearth::testing
