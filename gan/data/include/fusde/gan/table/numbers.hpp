#pragma once

#include <optional>
#include <string_view>

namespace fusde {

/// Empty, or one of the usual spellings of "no value".
bool is_gap(std::string_view cell);

/// Such as *** or "missing": a gap among numbers, though among texts it may be one of them.
bool is_filler(std::string_view cell);

/// `decimal` is '.' or ','. The other, a space or an apostrophe may separate thousands.
std::optional<double> parse_number(std::string_view cell, char decimal);

/// True as 1 and False as 0, in any case.
std::optional<double> parse_flag(std::string_view cell);

inline bool is_number(std::string_view cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

/// What some cells say about which character is their decimal mark.
struct DecimalEvidence {
  long points = 0;  ///< Cells, such as 1.5, that are numbers only with a decimal point.
  long commas = 0;
  bool unclear_point = false;  ///< A cell such as 1.234.
  bool unclear_comma = false;

  void add(std::string_view cell);
  /// The mark that most of the telling cells have.
  std::optional<char> verdict() const;
};

}  // namespace fusde
