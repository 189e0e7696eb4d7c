// The terminal: progress, safe text and Ctrl-C.
#pragma once

#include <chrono>
#include <stdexcept>
#include <string>

#include <fusde/core/names.hpp>

namespace fusde::cli {

std::string duration_text(double seconds);

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// One line on standard error: rewritten in place on a terminal, and repeated now and then in a log.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  bool due() const { return since_shown_.seconds() >= (terminal_ ? 0.25 : shown_ ? 10 : 1); }
  void show(const std::string& text);

 private:
  bool terminal_;
  bool shown_ = false;
  Stopwatch since_shown_;
};

struct Interrupted : std::runtime_error {
  Interrupted(int signal, const std::string& what) : std::runtime_error(what), signal(signal) {}
  int signal;
};

/// While it lives, SIGINT and SIGTERM are noted instead of ending the process, so that files can be left in order.
class SignalWatch {
 public:
  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  /// The signal that has arrived, or 0.
  static int received();
};

}  // namespace fusde::cli
