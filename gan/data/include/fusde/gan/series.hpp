// From long or irregular series to paths on one grid.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <fusde/gan/dataset.hpp>

namespace fusde {

struct Series {
  std::vector<double> values;  ///< [rows, channels]
  Index label = -1;            ///< Negative for none.
  std::vector<double> times;   ///< Never decreasing. Empty if the rows are equal steps.
};

/// What it took to put rows on a grid.
struct Gridding {
  double step = 0;      ///< Zero if the rows kept their exact times.
  Index displaced = 0;  ///< Rows that met a later row at their point of the grid.
};

/// Moves each row to the nearest multiple of the median step after its series' start, and leaves gaps between. Unless
/// `exact`, nearly equal steps such as months count as equal.
Gridding put_on_even_steps(std::span<Series> series, Index channels, bool exact = false);

struct Windows {
  Dataset data;
  std::vector<Index> series;  ///< Of each window.
  Index dropped = 0;          ///< Windows in which more than half of the values are gaps.
  Index leftover_rows = 0;    ///< Rows after a series' last whole window.
};

/// Windows start at each series' first row, and every `stride` rows after it. Rows count as equal steps. The
/// windows are views: each series that has one is stored once.
Windows cut_windows(std::span<const Series> series, std::vector<std::string> channels,
                    std::vector<std::string> label_names, Index window, Index stride);

struct Panel {
  Dataset data;
  Gridding gridding;
};

/// One path for each series, timed from its own first row. The grid is all the times that occur or, where those are
/// many more than the longest series has, an even one. Unless `exact`, nearly equal steps count as equal if that gives
/// fewer points.
Panel make_panel(std::span<const Series> series, std::vector<std::string> channels,
                 std::vector<std::string> label_names, bool exact = false);

}  // namespace fusde
