// Later tables are read as a model's training data was.
#pragma once

#include <string>
#include <vector>

#include <fusde/gan/table/table.hpp>

namespace fusde {

/// What a model knows of its training data. `reading` is empty in the models of early releases, and the rest is not.
struct Precedent {
  Reading reading;
  std::vector<std::string> channels;
  std::vector<std::string> conditions;
  Index context = 0;
  Index points = 0;          ///< Of a path, with its history.
  bool for_history = false;  ///< A history must have the channels by name, and may lack the conditions.

  /// Fills in what `given` leaves open, as far as it suits the table.
  TableOptions complete(TableOptions given, const Table& table) const;
  /// The same, for an array.
  TableOptions complete(TableOptions given, const Shape& shape) const;
  /// The model's spelling and order, if these are its conditions.
  std::vector<std::string> in_own_order(std::vector<std::string> given_conditions) const;
};

/// The column of paths in a table that `fusde sample` wrote.
std::optional<std::string> sampled_path_column(const Table& table);

}  // namespace fusde
