#ifndef BASE_FOLDER_H_
#define BASE_FOLDER_H_

#include <string>

#include "absl/status/status.h"

namespace hearth {

// Creates the folder and any missing parents, for their owner alone. One that exists is left as is.
absl::Status MakePrivateFolder(const std::string& path);

// Removes the folder and all that it holds. It need not exist.
absl::Status RemoveFolder(const std::string& path);

}  // namespace hearth

#endif  // BASE_FOLDER_H_
