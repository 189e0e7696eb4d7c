#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace fusde {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

/// A regular file read from front to back. Every failure is a FileError that names the file.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  /// Reads from memory, which must outlive it.
  explicit InputFile(std::span<const std::byte> bytes);

  std::size_t remaining() const { return remaining_; }
  void read(std::span<std::byte> to);
  std::string read_text(std::size_t bytes);
  /// An unsigned little-endian integer of up to eight bytes.
  std::size_t read_length(std::size_t bytes);
  [[noreturn]] void fail(const std::string& cause) const;

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  std::size_t remaining_ = 0;
};

/// A file that appears under its name whole or not at all. Without `commit`, it leaves nothing behind.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  std::unique_ptr<std::FILE, CloseFile> file_;
};

/// Whole or not at all.
void write_file(const std::filesystem::path& path, std::string_view text);

}  // namespace fusde
