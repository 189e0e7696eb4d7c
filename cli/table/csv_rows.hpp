#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include <fusde/core/array.hpp>

namespace fusde::cli {

inline constexpr Index kMaxTextBytes = Index{16} << 30;
inline constexpr Index kMaxRowBytes = Index{16} << 20;

/// Gets each row that has any text, with the line on which it starts.
using RowHandler = std::function<void(Index line, std::span<const std::string_view> cells)>;

/// The first megabyte of a file, gzipped or not, in whole lines.
std::string read_opening(const std::filesystem::path& file);

/// Forgives stray quotes, since the separator may be a wrong guess.
void split_rows(std::string_view text, char separator, const RowHandler& handle);

/// The whole file. Throws FileError, with the line, if it is malformed.
void read_rows(const std::filesystem::path& file, char separator, const RowHandler& handle);

}  // namespace fusde::cli
