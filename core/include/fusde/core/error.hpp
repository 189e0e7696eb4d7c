#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace fusde {

/// A file that cannot be read or written, or whose content is not what its format requires.
struct FileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A device that is missing, out of memory or failing.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A computation whose result cannot be trusted.
struct NumericalError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A function that cannot become a program. A solve catches this, and runs the function on the tape.
struct Untraceable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class Range>
std::string join(const Range& items, const char* separator = ", ") {
  std::ostringstream text;
  const char* before = "";
  for (const auto& item : items) {
    text << before << item;
    before = separator;
  }
  return text.str();
}

/// Throws `Error` with the parts as its message unless the condition holds.
template <class Error = std::invalid_argument, class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw Error(message(parts...));
}

}  // namespace fusde
