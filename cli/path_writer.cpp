#include "path_writer.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>

#include <fusde/core/file.hpp>
#include <fusde/core/names.hpp>
#include <fusde/core/npy.hpp>

#include <fusde/gan/table/text.hpp>
#include "console.hpp"

namespace fusde::cli {
namespace {

std::string csv_header(const PathSource& source) {
  std::string text = "path,time";
  for (const PathColumns& columns : source.columns) {
    for (const std::string& name : columns.names) text += ',' + csv_cell(name);
  }
  for (const std::string& channel : source.channels) text += ',' + csv_cell(channel);
  return text + '\n';
}

// Whole numbers, which are counts as often as not, are never written as 1e+05.
template <class Number>
std::string number_cell(Number value) {
  const bool whole = value == std::trunc(value) && std::abs(value) < 1e15 &&
                     std::abs(value) * std::numeric_limits<Number>::epsilon() < 1;
  return whole ? std::to_string(static_cast<std::int64_t>(value)) : shortest_text(value);
}

template <class Number>
std::string csv_rows(const PathSource& source, PathRange paths, const std::vector<Number>& values) {
  std::vector<std::string> own_cells(paths.count);
  for (const PathColumns& columns : source.columns) {
    const std::vector<std::string> cells = columns.cells(paths);
    for (std::size_t i = 0; i < cells.size(); ++i) own_cells[i / columns.names.size()] += ',' + csv_cell(cells[i]);
  }
  std::vector<std::string> times;
  for (const double time : source.times) times.push_back(shortest_text(time));
  std::string text;
  const std::size_t width = source.channels.size();
  for (Index path = 0; path < paths.count; ++path) {
    const std::string index = std::to_string(paths.first + path) + ',';
    const Number* row = &values[path * times.size() * width];
    for (auto time = times.begin(); time != times.end() && !std::isnan(*row); ++time, row += width) {
      text.append(index).append(*time).append(own_cells[path]);
      for (std::size_t i = 0; i < width; ++i) {
        const bool coded =
            i < source.categories.size() && row[i] >= 0 && row[i] < static_cast<Number>(source.categories[i].size());
        (text += ',') += coded ? csv_cell(source.categories[i][static_cast<std::size_t>(row[i])]) : number_cell(row[i]);
      }
      text += '\n';
    }
  }
  return text;
}

bool overflows(const Array& values, bool may_end) {
  if (values.all_finite()) return false;
  return !may_end || std::ranges::any_of(values.values<double>(), [](double value) { return std::isinf(value); });
}

}  // namespace

std::string csv_cell(const std::string& text) {
  const std::string_view content = trimmed(text);
  const bool is_number = !content.empty() && content.find_first_not_of("0123456789.", 1) == std::string_view::npos;
  const bool is_formula = content.find_first_of("=@") == 0 || (content.find_first_of("+-") == 0 && !is_number) ||
                          text.find_first_of("\t\r") == 0;
  const std::string safe = is_formula ? "'" + text : text;
  return safe.find_first_of(",;\"\t\r\n") == std::string::npos ? safe : message(std::quoted(safe, '"', '"'));
}

void write_paths(const std::filesystem::path& file, PathRange paths, const PathSource& source) {
  const std::string extension = lowercase(file.extension().string());
  require(extension == ".npy" || extension == ".csv", "cannot write ", file.string(),
          ": the name must end in .npy or .csv");
  require(paths.count >= 1, "--paths must be at least 1, not ", paths.count);
  require(paths.first <= std::numeric_limits<std::uint64_t>::max() - (paths.count - 1),
          "path indices must be under 2^64");
  const bool csv = extension == ".csv";
  const Shape shape{paths.count, std::ssize(source.times), std::ssize(source.channels)};
  const auto least_bytes = static_cast<std::uintmax_t>(shape.count()) * size_of(source.dtype);

  const Index chunk = source.chunk;
  const auto range_at = [&](Index done) { return PathRange{paths.first + done, std::min(chunk, paths.count - done)}; };
  if (!source.writes) {
    for (Index done = 0; done < paths.count; done += chunk) source.values(range_at(done));
    return;
  }

  const SignalWatch watch;
  OutputFile out(file);
  const std::uintmax_t free_bytes = std::filesystem::space(std::filesystem::absolute(file).parent_path()).available;
  require<FileError>(least_bytes <= free_bytes, "cannot write ", file.string(), ": it needs ", least_bytes >> 20,
                     " MiB or more, and the disk has ", free_bytes >> 20, " MiB free");
  out.write(csv ? csv_header(source) : npy_header(shape, source.dtype));

  ProgressLine progress;
  const Stopwatch clock;
  for (Index done = 0; done < paths.count; done += chunk) {
    if (progress.due()) {
      const double left =
          clock.seconds() * static_cast<double>(paths.count - done) / static_cast<double>(std::max<Index>(done, 1));
      progress.show(message(done, "/", paths.count, " paths, ", duration_text(left), " left"));
    }
    const PathRange range = range_at(done);
    const Array values = source.values(range);
    require<NumericalError>(!overflows(values, source.may_end), "a path from index ", range.first, " on overflows");
    if (csv) {
      out.write(with_type(source.dtype,
                          [&]<class Number>(Number) { return csv_rows(source, range, values.values<Number>()); }));
    } else {
      out.write(values.bytes());
    }
    if (SignalWatch::received() != 0) throw Interrupted(SignalWatch::received(), "interrupted; nothing was written");
  }
  out.commit();
}

}  // namespace fusde::cli
