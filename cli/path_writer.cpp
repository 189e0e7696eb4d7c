#include "path_writer.hpp"

#include <algorithm>
#include <iomanip>
#include <limits>

#include <fusde/core/file.hpp>
#include <fusde/core/names.hpp>
#include <fusde/core/npy.hpp>

#include "console.hpp"
#include "text.hpp"

namespace fusde::cli {
namespace {

std::string csv_header(const PathSource& source) {
  std::string text = source.label_names.empty() ? "path,time" : "path,time,label";
  for (const std::string& channel : source.channels) text += ',' + csv_cell(channel);
  return text + '\n';
}

std::string csv_rows(const PathSource& source, PathRange paths, const Array& array) {
  const std::vector<float> values = array.values<float>();
  const std::vector<Index> labels = source.label_names.empty() ? std::vector<Index>() : source.labels(paths);
  std::vector<std::string> times;
  for (const double time : source.times) times.push_back(shortest_text(time));
  std::string text;
  auto value = values.begin();
  for (Index path = 0; path < paths.count; ++path) {
    const std::string index = std::to_string(paths.first + path) + ',';
    const std::string label = labels.empty() ? "" : ',' + csv_cell(source.label_names[labels[path]]);
    for (const std::string& time : times) {
      text.append(index).append(time).append(label);
      for (std::size_t channel = 0; channel < source.channels.size(); ++channel)
        (text += ',') += shortest_text(*value++);
      text += '\n';
    }
  }
  return text;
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
  const auto least_bytes = static_cast<std::uintmax_t>(shape.count()) * sizeof(float);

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
  out.write(csv ? csv_header(source) : npy_header(shape, DType::kFloat32));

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
    require<NumericalError>(values.all_finite(), "a path from index ", range.first, " on overflows float32");
    if (csv) {
      out.write(csv_rows(source, range, values));
    } else {
      out.write(values.bytes());
    }
    if (SignalWatch::received() != 0) throw Interrupted(SignalWatch::received(), "interrupted; nothing was written");
  }
  out.commit();
}

}  // namespace fusde::cli
