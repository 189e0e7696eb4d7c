#pragma once

#include <filesystem>
#include <string>

#include <fusde/core/array.hpp>

namespace fusde {

/// Reads a NumPy file of up to 2^30 float32 or float64, in either byte order and either memory order.
Array read_npy(const std::filesystem::path& path);

/// The bytes that precede the row-major elements in a NumPy file, for writers that stream.
std::string npy_header(const Shape& shape, DType dtype);

void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace fusde
