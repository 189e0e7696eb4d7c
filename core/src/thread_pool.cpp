#include <fusde/core/thread_pool.hpp>

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

#include <fusde/core/error.hpp>

namespace fusde {
namespace {

// Loops follow each other within microseconds in training, and waking a sleeper takes longer than that.
template <class T>
void await_change(const std::atomic<T>& value, T old) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(300);
  while (value.load() == old && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  value.wait(old);
}

thread_local ThreadPool::Team borrowed_team = nullptr;

}  // namespace

ThreadPool::Loan::Loan(Team team) : before_(std::exchange(borrowed_team, team)) {}
ThreadPool::Loan::~Loan() { borrowed_team = before_; }

ThreadPool::ThreadPool(int threads) : threads_(threads) {
  require(threads >= 1 && threads <= 4096, "the thread count must be from 1 to 4096, not ", threads);
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::parallel_for(Index tasks, const std::function<void(Index)>& body) {
  require(tasks <= std::numeric_limits<int>::max(), "[parallel_for] too many tasks: ", tasks);
  if (tasks <= 1 || threads_ == 1 || busy_.test_and_set()) {
    for (Index task = 0; task < tasks; ++task) body(task);
    return;
  }
  const std::unique_ptr<std::atomic_flag, void (*)(std::atomic_flag*)> claim(&busy_, [](auto* flag) { flag->clear(); });
  while (borrowed_team == nullptr && std::ssize(workers_) + 1 < std::min<Index>(threads_, tasks))
    workers_.emplace_back([this] { serve(); });

  body_ = &body;
  unfinished_ = static_cast<int>(tasks);
  unclaimed_ = tasks;
  if (borrowed_team != nullptr) {
    borrowed_team([](void* pool) { static_cast<ThreadPool*>(pool)->drain(); }, this);
  } else {
    ++generation_;
    generation_.notify_all();
    drain();
  }
  for (int left = unfinished_; left != 0; left = unfinished_) await_change(unfinished_, left);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve() {
  for (;;) {
    const unsigned seen = generation_;
    if (stopping_) return;
    drain();
    await_change(generation_, seen);
  }
}

// Counting down lets a late worker claim from whichever loop is current: `body_` stays put until that task ends.
void ThreadPool::drain() {
  for (Index task = --unclaimed_; task >= 0; task = --unclaimed_) {
    try {
      (*body_)(task);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
    if (--unfinished_ == 0) unfinished_.notify_all();
  }
}

}  // namespace fusde
