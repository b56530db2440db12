#include "tests/support/csv.h"

#include <cmath>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"

namespace hearth::testing {

std::vector<CsvRow> ReadCsv(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> names;
  std::vector<CsvRow> rows;
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> cells = absl::StrSplit(absl::StripAsciiWhitespace(line), ',');
    if (names.empty()) {
      names = cells;
      continue;
    }
    CsvRow& row = rows.emplace_back();
    bool sound = cells.size() == names.size();
    for (size_t i = 0; sound && i < names.size(); ++i) {
      double& value = row[names[i]] = std::nan("");
      sound = cells[i].empty() || absl::SimpleAtod(cells[i], &value);
    }
    EXPECT_TRUE(sound) << path << " has the row " << line;
  }
  EXPECT_FALSE(rows.empty()) << "cannot read " << path;
  return rows;
}

}  // namespace hearth::testing
