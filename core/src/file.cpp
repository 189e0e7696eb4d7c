#include <fusde/core/file.hpp>

#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdint>
#include <random>
#include <system_error>
#include <utility>

#include <fusde/core/error.hpp>

namespace fusde {

static_assert(std::endian::native == std::endian::little, "files are read and written as raw little-endian bytes");

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code error;
  remaining_ = std::filesystem::file_size(path_, error);
  if (error) fail(error.message());
  file_.reset(std::fopen(path_.c_str(), "rb"));
  if (!file_) fail(std::generic_category().message(errno));
}

InputFile::InputFile(std::span<const std::byte> bytes)
    : path_("(memory)"),
      file_(fmemopen(const_cast<std::byte*>(bytes.data()), bytes.size(), "rb")),
      remaining_(bytes.size()) {
  if (!file_) fail(std::generic_category().message(errno));
}

void InputFile::read(std::span<std::byte> to) {
  if (to.empty()) return;
  if (to.size() > remaining_ || std::fread(to.data(), 1, to.size(), file_.get()) != to.size()) {
    fail("the file is truncated");
  }
  remaining_ -= to.size();
}

std::string InputFile::read_text(std::size_t bytes) {
  if (bytes > remaining_) fail("the file is truncated");
  std::string text(bytes, '\0');
  read(std::as_writable_bytes(std::span(text)));
  return text;
}

std::size_t InputFile::read_length(std::size_t bytes) {
  std::uint64_t length = 0;
  read(std::as_writable_bytes(std::span(&length, 1)).first(bytes));
  return length;
}

void InputFile::fail(const std::string& cause) const { throw FileError(message(path_.string(), ": ", cause)); }

OutputFile::OutputFile(std::filesystem::path path)
    : path_(std::move(path)), partial_(message(path_.string(), ".", std::hex, std::random_device()(), ".partial")) {
  require<FileError>(!std::filesystem::is_directory(path_), "cannot write ", path_.string(), ": it is a directory");
  file_.reset(std::fopen(partial_.c_str(), "wbx"));
  check(file_ != nullptr);
}

OutputFile::~OutputFile() {
  std::error_code gone_after_commit;
  std::filesystem::remove(partial_, gone_after_commit);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void OutputFile::commit() {
  check(std::fflush(file_.get()) == 0);
  check(fsync(fileno(file_.get())) == 0);
  check(std::fclose(file_.release()) == 0);
  check(std::rename(partial_.c_str(), path_.c_str()) == 0);
}

void OutputFile::check(bool succeeded) const {
  if (succeeded) return;
  const std::string cause = std::generic_category().message(errno);
  throw FileError(message("cannot write ", path_.string(), ": ", cause));
}

void write_file(const std::filesystem::path& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace fusde
