#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include <fusde/core/array.hpp>

namespace fusde {

/// Runs numbered tasks on the caller and on workers, which start with the first loop of several tasks.
class ThreadPool {
 public:
  /// Another library's threads: it calls `body(data)` on each of them, and returns when all have.
  using Team = void (*)(void (*body)(void*), void* data);

  /// While one lives, the loops of the thread that made it run on that team, whichever pool they are given to.
  class Loan {
   public:
    explicit Loan(Team team);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

   private:
    Team before_;
  };

  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Calls `body` once for each task in [0, tasks) and rethrows the first exception. While the workers serve one
  /// caller, another runs its tasks alone.
  void parallel_for(Index tasks, const std::function<void(Index)>& body);

 private:
  void serve();
  void drain();

  int threads_;
  std::vector<std::thread> workers_;
  std::atomic_flag busy_;
  std::atomic<bool> stopping_ = false;
  std::atomic<unsigned> generation_ = 0;
  std::atomic<Index> unclaimed_ = 0;
  std::atomic<int> unfinished_ = 0;
  const std::function<void(Index)>* body_ = nullptr;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

}  // namespace fusde
