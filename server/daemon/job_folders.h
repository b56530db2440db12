#ifndef SERVER_DAEMON_JOB_FOLDERS_H_
#define SERVER_DAEMON_JOB_FOLDERS_H_

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace hearth {

// Hands out folders for jobs. A few are emptied and used again, because to make and remove a folder
// can take longer than a small job. Safe to call from any thread.
class JobFolders {
 public:
  explicit JobFolders(std::string parent) : parent_(std::move(parent)) {}

  // The path of a folder that is empty or does not exist yet.
  std::string Take();

  // Deletes what the folder holds. It is used again only if `quiet`, which says that no worker can
  // still be writing there.
  void Return(std::string path, bool quiet);

 private:
  const std::string parent_;

  std::mutex mutex_;
  std::vector<std::string> spare_;
  uint64_t made_ = 0;
};

}  // namespace hearth

#endif  // SERVER_DAEMON_JOB_FOLDERS_H_
