#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include <fusde/autodiff/tape.hpp>

namespace fusde {

std::vector<double> numbers(const Var& x);
double mean_of(const Var& x);

/// `norm(got - expected) / norm(expected)`; infinite if the sizes differ or anything is NaN.
double relative_error(const std::vector<double>& got, const std::vector<double>& expected);
double relative_error(const Var& got, const Var& expected);

/// Whether `action` throws with `part` in its message.
testing::AssertionResult fails_with(const std::string& part, const std::function<void()>& action);

/// A new folder, removed with everything in it.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  std::filesystem::path write(const std::string& name, const std::string& content) const;
  std::vector<std::string> names() const;

 private:
  std::filesystem::path path_;
};

std::string file_content(const std::filesystem::path& path);

/// A file under tests/.
std::filesystem::path fixture(const std::string& name);

}  // namespace fusde
