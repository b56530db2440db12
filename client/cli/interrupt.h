#ifndef CLIENT_CLI_INTERRUPT_H_
#define CLIENT_CLI_INTERRUPT_H_

#include <stop_token>
#include <thread>

namespace hearth::cli {

// While it lives, the first SIGINT or SIGTERM requests a stop, so that the program can clean up.
// Its destructor then ends the program by that signal, as a shell expects. One may exist at a time.
class Interrupt {
 public:
  Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;
  ~Interrupt();

  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::thread watcher_;
};

}  // namespace hearth::cli

#endif  // CLIENT_CLI_INTERRUPT_H_
