#ifndef TESTS_SUPPORT_FILES_H_
#define TESTS_SUPPORT_FILES_H_

#include <string>
#include <string_view>

#include "gtest/gtest.h"

namespace hearth::testing {

// A new folder that is removed with the object.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }
  std::string Path(const std::string& name) const { return path_ + "/" + name; }

  // Returns the path of the new file.
  std::string Write(const std::string& name, std::string_view contents) const;

 private:
  std::string path_;
};

// The path of a program that was built beside the running test.
std::string ProgramPath(const std::string& name);

// A path under $HEARTH_REFERENCE, which defaults to ../shared/reference beside the sources.
std::string ReferencePath(const std::string& name);

// Whether the reference folder exists. If not, and $CI is set, this also fails the test.
bool HaveReference();

}  // namespace hearth::testing

#define REQUIRE_REFERENCE()                                                       \
  if (!::hearth::testing::HaveReference())                                        \
  GTEST_SKIP() << "no reference data in " << ::hearth::testing::ReferencePath("") \
               << "; set HEARTH_REFERENCE"

#endif  // TESTS_SUPPORT_FILES_H_
