#ifndef BASE_STATUS_MACROS_H_
#define BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Returns from the enclosing function if the absl::Status `expression` is not OK.
#define HEARTH_RETURN_IF_ERROR(expression)                                \
  do {                                                                    \
    if (absl::Status hearth_status = (expression); !hearth_status.ok()) { \
      return hearth_status;                                               \
    }                                                                     \
  } while (false)

// Moves the value of the absl::StatusOr `expression` into `target`, which may be a declaration, or
// returns its error from the enclosing function.
#define HEARTH_ASSIGN_OR_RETURN(target, expression) \
  HEARTH_ASSIGN_OR_RETURN_AS(HEARTH_JOIN(hearth_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define HEARTH_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return std::move(result).status();         \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define HEARTH_JOIN(a, b) HEARTH_JOIN_EXPANDED(a, b)
#define HEARTH_JOIN_EXPANDED(a, b) a##b

#endif  // BASE_STATUS_MACROS_H_
