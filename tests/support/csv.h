#ifndef TESTS_SUPPORT_CSV_H_
#define TESTS_SUPPORT_CSV_H_

#include <map>
#include <string>
#include <vector>

namespace hearth::testing {

using CsvRow = std::map<std::string, double>;

// The rows of a table of numbers under a line of column names. An empty cell is NaN. The test fails
// if there are no rows, or if one is malformed.
std::vector<CsvRow> ReadCsv(const std::string& path);

}  // namespace hearth::testing

#endif  // TESTS_SUPPORT_CSV_H_
