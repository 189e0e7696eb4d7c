#include "table/csv_rows.hpp"

#include <algorithm>
#include <array>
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

// By the bytes that they begin with.
void refuse_other_formats(const std::string& name, std::string_view start) {
  using namespace std::string_view_literals;
  struct Format {
    std::string_view signature;
    const char* name;
    const char* remedy;
  };
  constexpr const char* kArrowRemedy =
      "save it as CSV, load it in Python with Polars or pyarrow, or give it as a .parquet or .arrow file to a build "
      "with -DFUSDE_PARQUET=ON";
  constexpr const char* kArrayRemedy = "save its array as .npy or CSV";
  constexpr std::array<Format, 7> kFormats{
      {{"PAR1\x15", "a Parquet file", kArrowRemedy},
       {"ARROW1\0"sv, "an Arrow file", kArrowRemedy},
       {"\xFF\xFF\xFF\xFF", "an Arrow stream", kArrowRemedy},
       {"PK\3\4", "a workbook or a zip archive", "save the sheet as CSV UTF-8, or unpack the archive"},
       {"\xD0\xCF\x11\xE0", "a workbook", "save the sheet as CSV UTF-8"},
       {"MATLAB 5.0 MAT", "a MATLAB file", kArrayRemedy},
       {"\x89HDF", "an HDF5 file", kArrayRemedy}}};
  for (const Format& format : kFormats) {
    require<FileError>(!start.starts_with(format.signature), name, ": this is ", format.name, ", not a table of text; ",
                       format.remedy);
  }
}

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
    if (total_ == 0) refuse_other_formats(name_, text);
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
  RowParser(const Splitting& splitting, bool strict, const RowHandler& handle)
      : splitting_(splitting), whole_lines_(splitting.aligned || splitting.separator == kWholeLines), handle_(handle) {
    csv_init(&parser_, CSV_REPALL_NL | (strict ? CSV_STRICT | CSV_STRICT_FINI : 0));
    csv_set_delim(&parser_, whole_lines_ ? kWholeLines : splitting.separator);
    csv_set_blk_size(&parser_, kChunkBytes);
    if (!whole_lines_) return;
    csv_set_quote(&parser_, kWholeLines);
    csv_set_space_func(&parser_, [](unsigned char /*byte*/) { return 0; });
  }
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;
  ~RowParser() { csv_free(&parser_); }

  Index line() const { return line_; }
  bool stopped() const { return stopped_; }
  bool row_too_long() {
    return static_cast<Index>(csv_get_buffer_size(&parser_) + text_.size() + ends_.size()) > kMaxRowBytes;
  }

  // Both return whether the quotes were in order.
  bool feed(std::string_view text) {
    while (!text.empty() && !stopped_) {
      const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
      text.remove_prefix(line.size());
      if (!split_plain(line) && !parse(line)) return false;
    }
    return true;
  }
  bool finish() { return checked(csv_fini(&parser_, on_cell, on_row, this) == 0); }

 private:
  // Most lines have no quotes, and cutting them where they lie takes a third of the time.
  bool split_plain(std::string_view line) {
    if (!between_rows_ || whole_lines_ || !line.ends_with('\n')) return false;
    line.remove_suffix(line.ends_with("\r\n") ? 2 : 1);
    if (line.find('"') != std::string_view::npos || line.find('\r') != std::string_view::npos) return false;
    cells_.clear();
    for (std::size_t begin = 0, end = 0; begin <= line.size(); begin = end + 1) {
      end = std::min(line.find(splitting_.separator, begin), line.size());
      const std::string_view cell = trimmed({line.data() + begin, end - begin});
      cells_.emplace_back(cell.data(), cell.size());
    }
    hand_over(1);
    return true;
  }

  bool parse(std::string_view text) {
    const bool ends_line = text.ends_with('\n');
    while (true) {
      text.remove_prefix(csv_parse(&parser_, text.data(), text.size(), on_cell, on_row, this));
      between_rows_ = ends_line && parser_.quoted == 0;
      if (text.empty() || parser_.quoted != 0 || csv_error(&parser_) != CSV_EPARSE) return checked(text.empty());
      // A quotation mark inside a cell that did not begin with one, as in a title, cannot swallow any rows.
      const int options = csv_get_opts(&parser_);
      csv_set_opts(&parser_, options & ~CSV_STRICT);
      text.remove_prefix(csv_parse(&parser_, text.data(), 1, on_cell, on_row, this));
      csv_set_opts(&parser_, options);
    }
  }

  void hand_over(Index lines) {
    const bool is_blank = std::ranges::all_of(cells_, [](std::string_view cell) { return trimmed(cell).empty(); });
    if (!is_blank) stopped_ = !handle_({line_, after_blank_, cells_});
    after_blank_ = is_blank;
    line_ += lines;
  }

  bool checked(bool parsed) const {
    if (failure_) std::rethrow_exception(failure_);
    return parsed || stopped_;
  }

  // Exceptions must not pass through libcsv's frames.
  template <class Body>
  static void guarded(void* self, const Body& body) {
    auto& parser = *static_cast<RowParser*>(self);
    try {
      if (!parser.failure_ && !parser.stopped_) body(parser);
    } catch (...) {
      parser.failure_ = std::current_exception();
    }
  }

  static void on_cell(void* text, std::size_t size, void* self) {
    guarded(self, [&](RowParser& parser) {
      const std::string_view cell(static_cast<const char*>(text), size);
      parser.text_ += parser.whole_lines_ ? cell : trimmed(cell);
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
    if (splitting_.aligned) split_aligned(text_, splitting_.extents, cells_);
    hand_over(1 + std::ranges::count(text_, '\n'));
    text_.clear();
    ends_.clear();
  }

  csv_parser parser_{};
  const Splitting& splitting_;
  bool whole_lines_;
  const RowHandler& handle_;
  std::string text_;
  std::vector<std::size_t> ends_;
  std::vector<std::string_view> cells_;
  Index line_ = 1;
  int last_terminator_ = 0;
  bool between_rows_ = true;
  bool after_blank_ = false;
  bool stopped_ = false;
  std::exception_ptr failure_;
};

}  // namespace

bool is_rule(std::span<const std::string_view> cells) {
  const auto is_dashes = [](std::string_view cell) {
    return cell.find_first_not_of("-=+: ") == std::string_view::npos;
  };
  return std::ranges::all_of(cells, is_dashes) &&
         std::ranges::any_of(cells, [](std::string_view cell) { return cell.size() > 3; });
}

std::string read_opening(const std::filesystem::path& file) {
  TextFile text(file);
  std::string opening(text.next());
  if (!text.next().empty()) opening.resize(std::min(opening.size(), opening.find_last_of("\r\n")));
  return opening;
}

void split_rows(std::string_view text, const Splitting& splitting, const RowHandler& handle) {
  RowParser parser(splitting, false, handle);
  if (parser.feed(text)) parser.finish();
}

void read_rows(const std::filesystem::path& file, const Splitting& splitting, const RowHandler& handle) {
  TextFile text(file);
  RowParser parser(splitting, true, handle);
  const auto check = [&](bool fine, const char* cause) {
    require<FileError>(fine, file.string(), ", line ", parser.line(), ": ", cause);
  };
  for (std::string_view chunk = text.next(); !chunk.empty(); chunk = text.next()) {
    check(parser.feed(chunk), "a quotation mark is out of place");
    if (parser.stopped()) return;
    check(!parser.row_too_long(), "the row is longer than 16 MiB, or a quotation mark is never closed");
  }
  check(parser.finish(), "a quotation mark is never closed");
}

}  // namespace fusde::cli
