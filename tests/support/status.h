#ifndef TESTS_SUPPORT_STATUS_H_
#define TESTS_SUPPORT_STATUS_H_

#include <string>
#include <utility>

#include "base/status_macros.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hearth::testing {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }

template <class T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Passes for a Status or StatusOr that has `code` and a message that contains `text`.
template <class Result>
::testing::AssertionResult FailsWith(const Result& result, absl::StatusCode code,
                                     const std::string& text) {
  const absl::Status& status = StatusOf(result);
  if (status.code() == code && std::string(status.message()).find(text) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "got " << status << ", not " << code << ": " << text;
}

}  // namespace hearth::testing

#define ASSERT_OK(result) ASSERT_EQ(::hearth::testing::StatusOf(result), absl::OkStatus())
#define EXPECT_OK(result) EXPECT_EQ(::hearth::testing::StatusOf(result), absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(target, expression) \
  ASSERT_OK_AND_ASSIGN_AS(HEARTH_JOIN(hearth_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSERT_OK_AND_ASSIGN_AS(result, target, expression) \
  auto result = (expression);                               \
  ASSERT_OK(result);                                        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#endif  // TESTS_SUPPORT_STATUS_H_
