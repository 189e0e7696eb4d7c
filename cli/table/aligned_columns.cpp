#include "table/aligned_columns.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

#include <fusde/gan/table/numbers.hpp>

namespace fusde::cli {
namespace {

constexpr std::string_view kBlanks = " \t";

struct Word {
  std::string_view text;
  Extent extent;
};

std::size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// A text in quotes is one word.
std::vector<Word> words_of(std::string_view line) {
  std::vector<Word> words;
  std::size_t position = 0;
  for (std::size_t gap = 0; (gap = line.find_first_not_of(kBlanks)) != std::string_view::npos;) {
    line.remove_prefix(gap);
    const std::size_t closing = line.front() == '"' ? line.find('"', 1) : std::string_view::npos;
    const bool quoted = closing != std::string_view::npos;
    const std::string_view word = line.substr(0, quoted ? closing + 1 : line.find_first_of(kBlanks));
    const std::size_t begin = position + gap;
    position = begin + characters_in(word);
    // The mark of a comment is often put before a header.
    if (word != "#" || !words.empty())
      words.push_back({quoted ? word.substr(1, closing - 1) : word, {begin, position}});
    line.remove_prefix(word.size());
  }
  return words;
}

// The one that it overlaps most, or else the nearest.
std::size_t column_of(Extent word, std::span<const Extent> extents) {
  const auto overlap = [&](const Extent& column) {
    return static_cast<std::ptrdiff_t>(std::min(word.end, column.end) - std::max(word.begin, column.begin));
  };
  const auto after = std::ranges::upper_bound(extents, word.begin, {}, &Extent::end);
  const auto first = after == extents.begin() ? after : after - 1;
  const auto last = std::ranges::lower_bound(after, extents.end(), word.end, {}, &Extent::begin);
  return std::ranges::max_element(first, last == extents.end() ? last : last + 1, {}, overlap) - extents.begin();
}

bool overlaps(Extent a, Extent b) { return a.begin < b.end && b.begin < a.end; }

}  // namespace

std::vector<Extent> find_extents(std::span<const std::string_view> lines) {
  if (std::ranges::none_of(lines, [](std::string_view line) { return line.find("  ") != std::string_view::npos; }))
    return {};
  std::vector<Extent> all;
  for (const std::string_view line : lines) {
    for (const Word& word : words_of(line)) all.push_back(word.extent);
  }
  std::ranges::sort(all, {}, &Extent::begin);
  std::vector<Extent> extents;
  for (const Extent& word : all) {
    if (extents.empty() || word.begin > extents.back().end) extents.push_back(word);
    extents.back().end = std::max(extents.back().end, word.end);
  }
  // Where two numbers fall into one column, the lines only happen to share some spaces.
  for (const std::string_view line : lines) {
    std::vector<int> numbers(extents.size());
    for (const Word& word : words_of(line)) {
      if (is_number(word.text) && ++numbers[column_of(word.extent, extents)] > 1) return {};
    }
  }
  return extents;
}

void split_aligned(std::string_view line, std::span<const Extent> extents, std::vector<std::string_view>& cells) {
  const std::vector<Word> words = words_of(line);
  cells.clear();
  for (const Word& word : words) cells.push_back(word.text);
  const auto is_numeric = [](std::string_view cell) { return is_number(cell) || is_gap(cell); };
  // A number that outgrows its column pushes the rest along, so a full row goes by its count.
  const bool is_full = words.size() == extents.size() && std::ranges::all_of(cells, is_numeric);
  if (extents.empty() || is_full) return;

  const std::vector<std::string_view> by_count = std::exchange(cells, std::vector<std::string_view>(extents.size()));
  for (std::size_t i = 0, column = 0; i < words.size(); ++i) {
    std::size_t own = column_of(words[i].extent, extents);
    // A word between the columns belongs with the one that is a single space away, as in "Wind speed".
    if (!overlaps(words[i].extent, extents[own])) {
      if (i + 1 < words.size() && words[i + 1].extent.begin == words[i].extent.end + 1) {
        own = column_of(words[i + 1].extent, extents);
      }
      if (i > 0 && words[i].extent.begin == words[i - 1].extent.end + 1) own = column;
    }
    column = std::max(column, own);
    std::string_view& cell = cells[column];
    cell = {cell.empty() ? words[i].text.data() : cell.data(), words[i].text.data() + words[i].text.size()};
  }
  // A header need not be aligned with its columns.
  const bool is_cramped = words.size() == extents.size() && std::ranges::count(cells, "") > 0 &&
                          (line.find("  ", line.find_first_not_of(kBlanks)) == std::string_view::npos ||
                           std::ranges::none_of(by_count, is_numeric));
  if (is_cramped && !cells.front().empty()) cells = by_count;
}

}  // namespace fusde::cli
