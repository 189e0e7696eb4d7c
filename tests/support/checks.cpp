#include "support/checks.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <random>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/core/file.hpp>

namespace fusde {

std::vector<double> numbers(const Var& x) { return x.value().values<double>(); }

double mean_of(const Var& x) { return mean(x).value().item(); }

double relative_error(const std::vector<double>& got, const std::vector<double>& expected) {
  if (got.size() != expected.size()) return HUGE_VAL;
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    error += (got[i] - expected[i]) * (got[i] - expected[i]);
    size += expected[i] * expected[i];
  }
  return std::isnan(error) ? HUGE_VAL : error == 0 ? 0 : std::sqrt(error / size);
}

double relative_error(const Var& got, const Var& expected) {
  return got.shape() == expected.shape() ? relative_error(numbers(got), numbers(expected)) : HUGE_VAL;
}

testing::AssertionResult fails_with(const std::string& part, const std::function<void()>& action) try {
  action();
  return testing::AssertionFailure() << "nothing was thrown";
} catch (const std::exception& error) {
  if (std::string(error.what()).find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the message was: " << error.what();
}

Scratch::Scratch() : path_(std::filesystem::temp_directory_path() / message("fusde-test-", std::random_device()())) {
  std::filesystem::create_directory(path_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path Scratch::write(const std::string& name, const std::string& content) const {
  std::ofstream(path_ / name, std::ios::binary) << content;
  return path_ / name;
}

std::vector<std::string> Scratch::names() const {
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) found.push_back(entry.path().filename());
  std::ranges::sort(found);
  return found;
}

std::string file_content(const std::filesystem::path& path) {
  InputFile file(path);
  return file.read_text(file.remaining());
}

std::filesystem::path fixture(
    const std::string& name) {  // The variable lets the tests run on another machine than the one that built them.
  const char* moved = std::getenv("FUSDE_TESTS_DIR");
  return std::filesystem::path(moved != nullptr ? moved : FUSDE_TESTS_DIR) / name;
}

}  // namespace fusde
