// Numbers as people write them for each other: $1,234.50, (12.5), 3.2M, 4.1%, 12 kg.
#pragma once

#include <optional>
#include <string_view>

namespace fusde {

/// The parts of a cell, as views into it.
struct Amount {
  std::string_view number;  ///< With no sign.
  bool negative = false;
  std::string_view currency;
  std::string_view suffix;  ///< A unit, or a magnitude such as M.
  bool spaced = false;      ///< Whether a space comes before the suffix.

  /// Whatever the suffix is.
  std::optional<double> value(char decimal, int power_of_ten = 0) const;
  /// What the suffix stands for if it is a magnitude, or else 0.
  int power_of_ten() const;
};

/// Any cell that is one number with a sign, a currency or a unit, or with none of them.
std::optional<Amount> split_amount(std::string_view cell);

}  // namespace fusde
