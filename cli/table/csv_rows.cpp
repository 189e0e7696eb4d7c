#include "table/csv_rows.hpp"

#include <algorithm>
#include <cerrno>
#include <exception>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include <csv.h>
#include <zlib.h>

#include <fusde/core/error.hpp>

#include <fusde/gan/table/text.hpp>

namespace fusde::cli {
namespace {

constexpr unsigned kChunkBytes = 1 << 20;

// zlib passes a file that is not gzipped straight through.
class TextFile {
 public:
  explicit TextFile(const std::filesystem::path& path)
      : name_(path.string()), file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) throw FileError(message(name_, ": ", std::generic_category().message(errno)));
  }

  // Empty at the end.
  std::string_view next() {
    const int count = gzread(file_.get(), buffer_.data(), kChunkBytes);
    int status = Z_OK;
    const char* cause = gzerror(file_.get(), &status);
    require<FileError>(status == Z_OK, cause);
    std::string_view text(buffer_.data(), count);
    if (total_ == 0 && text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    total_ += count;
    require<FileError>(total_ <= kMaxTextBytes, name_, ": it holds more than 16 GiB of text, which is the limit");
    require<FileError>(text.find('\0') == std::string_view::npos, name_,
                       ": this is not UTF-8 text; save it as CSV UTF-8");
    return text;
  }

 private:
  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::string buffer_ = std::string(kChunkBytes, '\0');
  Index total_ = 0;
};

class RowParser {
 public:
  RowParser(char separator, bool strict, const RowHandler& handle) : handle_(handle) {
    csv_init(&parser_, CSV_REPALL_NL | (strict ? CSV_STRICT | CSV_STRICT_FINI : 0));
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, kChunkBytes);
  }
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;
  ~RowParser() { csv_free(&parser_); }

  Index line() const { return line_; }
  bool row_too_long() {
    return static_cast<Index>(csv_get_buffer_size(&parser_) + text_.size() + ends_.size()) > kMaxRowBytes;
  }

  // Both return whether the quotes were in order.
  bool feed(std::string_view text) {
    return checked(csv_parse(&parser_, text.data(), text.size(), on_cell, on_row, this) == text.size());
  }
  bool finish() { return checked(csv_fini(&parser_, on_cell, on_row, this) == 0); }

 private:
  bool checked(bool parsed) const {
    if (failure_) std::rethrow_exception(failure_);
    return parsed;
  }

  // Exceptions must not pass through libcsv's frames.
  template <class Body>
  static void guarded(void* self, const Body& body) {
    auto& parser = *static_cast<RowParser*>(self);
    try {
      if (!parser.failure_) body(parser);
    } catch (...) {
      parser.failure_ = std::current_exception();
    }
  }

  static void on_cell(void* text, std::size_t size, void* self) {
    guarded(self, [&](RowParser& parser) {
      parser.text_ += trimmed({static_cast<const char*>(text), size});
      parser.ends_.push_back(parser.text_.size());
    });
  }

  static void on_row(int terminator, void* self) {
    guarded(self, [&](RowParser& parser) { parser.end_row(terminator); });
  }

  void end_row(int terminator) {
    if (std::exchange(last_terminator_, terminator) == '\r' && terminator == '\n' && ends_.empty()) return;
    cells_.clear();
    std::size_t begin = 0;
    for (const std::size_t end : ends_)
      cells_.emplace_back(text_.data() + std::exchange(begin, end), text_.data() + end);
    if (!text_.empty()) handle_(line_, cells_);
    line_ += 1 + std::ranges::count(text_, '\n');
    text_.clear();
    ends_.clear();
  }

  csv_parser parser_{};
  const RowHandler& handle_;
  std::string text_;
  std::vector<std::size_t> ends_;
  std::vector<std::string_view> cells_;
  Index line_ = 1;
  int last_terminator_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

std::string read_opening(const std::filesystem::path& file) {
  TextFile text(file);
  std::string opening(text.next());
  if (!text.next().empty()) opening.resize(std::min(opening.size(), opening.find_last_of("\r\n")));
  return opening;
}

void split_rows(std::string_view text, char separator, const RowHandler& handle) {
  RowParser parser(separator, false, handle);
  if (parser.feed(text)) parser.finish();
}

void read_rows(const std::filesystem::path& file, char separator, const RowHandler& handle) {
  TextFile text(file);
  RowParser parser(separator, true, handle);
  const auto check = [&](bool fine, const char* cause) {
    require<FileError>(fine, file.string(), ", line ", parser.line(), ": ", cause);
  };
  for (std::string_view chunk = text.next(); !chunk.empty(); chunk = text.next()) {
    check(parser.feed(chunk), "a quotation mark is out of place");
    check(!parser.row_too_long(), "the row is longer than 16 MiB, or a quotation mark is never closed");
  }
  check(parser.finish(), "a quotation mark is never closed");
}

}  // namespace fusde::cli
