#include "console.hpp"

#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <iostream>

#include <fusde/core/error.hpp>

namespace fusde::cli {
namespace {

std::atomic<int> received_signal = 0;

void handle_signals(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, handler);
}

}  // namespace

std::string duration_text(double seconds) {
  const auto whole = std::llround(seconds);
  if (whole < 120) return message(whole, " s");
  return whole < 7200 ? message((whole + 30) / 60, " min") : message(whole / 3600, " h ", whole / 60 % 60, " min");
}

ProgressLine::ProgressLine() : terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressLine::~ProgressLine() {
  if (terminal_ && shown_) std::cerr << "\r\033[K";
}

void ProgressLine::show(const std::string& text) {
  std::cerr << (terminal_ ? "\r\033[K" + text : text + "\n");
  shown_ = true;
  since_shown_ = {};
}

SignalWatch::SignalWatch() {
  handle_signals([](int signal) { received_signal = signal; });
}

SignalWatch::~SignalWatch() { handle_signals(SIG_DFL); }

int SignalWatch::received() { return received_signal; }

}  // namespace fusde::cli
