#pragma once
#include <filesystem>
#include <fusde/gan/dataset.hpp>
namespace fusde::cli {
struct DataOptions {
  std::vector<std::filesystem::path> files;
};
}  // namespace fusde::cli
