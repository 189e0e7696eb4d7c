#include "gil.hpp"

#include <Python.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace fusde::python {
namespace {

std::atomic<int> threads_at_work = 0;
thread_local PyThreadState* released_state = nullptr;

[[noreturn]] void sleep_for_good() {
  for (;;) pause();
}

void let_go() {
  ++threads_at_work;
  released_state = PyEval_SaveThread();
}

// Once Python is exiting, it ends a thread that asks for the GIL by unwinding its stack, which aborts the process at
// the first noexcept frame. Inlined into one, this would lose its guard.
[[gnu::noinline]] void take_back() {
  struct Guard {
    ~Guard() {
      if (!returned) sleep_for_good();
    }
    bool returned = false;
  } guard;
  --threads_at_work;
  PyEval_RestoreThread(std::exchange(released_state, nullptr));
  guard.returned = true;
}

}  // namespace

ReleasedGil::ReleasedGil() { let_go(); }
ReleasedGil::~ReleasedGil() { take_back(); }

HeldGil::HeldGil() : was_released_(released_state != nullptr) {
  if (was_released_) take_back();
  python_was_running_ = Py_IsInitialized() != 0;
}

HeldGil::~HeldGil() {
  // The Python code that was called has met the same end.
  if (python_was_running_ && Py_IsInitialized() == 0) sleep_for_good();
  if (was_released_) let_go();
}

void await_threads_at_exit() {
  pthread_atfork(nullptr, nullptr, [] { threads_at_work = 0; });
  Py_AtExit([] {
    // A thread may be waiting for another process.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (threads_at_work > 0 && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

}  // namespace fusde::python
