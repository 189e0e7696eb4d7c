#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <fusde/core/array.hpp>

namespace fusde {

/// The content of a safetensors file whose tensors are F32 or F64.
struct Safetensors {
  std::map<std::string, Array> arrays;
  std::map<std::string, std::string> metadata;
};

Safetensors read_safetensors(const std::filesystem::path& path);
Safetensors parse_safetensors(std::span<const std::byte> bytes);

/// Equal content gives equal bytes.
void write_safetensors(const std::filesystem::path& path, const Safetensors& content);

}  // namespace fusde
