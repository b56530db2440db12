#include "client/cli/interrupt.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>

namespace hearth::cli {
namespace {

// A handler may not take locks, as requesting a stop does, so it wakes a thread.
sem_t wake;
std::atomic<int> received = 0;

void OnSignal(int signal) {
  received = signal;
  ::sem_post(&wake);
}

void HandleSignals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
}

}  // namespace

Interrupt::Interrupt() {
  ::sem_init(&wake, 0, 0);
  watcher_ = std::thread([this] {
    while (::sem_wait(&wake) != 0) {
    }
    if (received != 0) source_.request_stop();
  });
  HandleSignals(OnSignal);
}

Interrupt::~Interrupt() {
  HandleSignals(SIG_DFL);
  ::sem_post(&wake);
  watcher_.join();
  if (received != 0) static_cast<void>(std::raise(received));
}

}  // namespace hearth::cli
