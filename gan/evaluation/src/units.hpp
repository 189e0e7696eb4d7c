// The units in which paths are compared.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include <fusde/gan/model.hpp>

namespace fusde {

/// The data's own unit, except that prices are compared by their logarithms, and wandering series from their starts.
struct ChannelUnit {
  std::string name;
  bool logarithm = false;
  bool from_start = false;
  bool has_gaps = false;
  bool constant = false;
  std::array<double, 2> sound_values;  ///< Training leaves out real values outside these, and longer moves.
  double longest_move;

  std::string title() const;
};
using Units = std::vector<ChannelUnit>;

/// The data's rules, whatever the model was told to keep. Only its overrules count, which are the user's word on the
/// data.
Description describe_data(const Dataset& data, const Split& split, const Model* model);
Units choose_units(const Description& description, const Dataset& data);

/// Real paths as training sees them. They must not be views.
Dataset without_outliers(Dataset paths, const Units& units);

/// A value that has no place in these units becomes a gap. The paths must not be views.
Dataset in_units(Dataset paths, const Units& units);

/// How far apart rounding alone can put two values of a channel, in its unit. Both sides are in the data's own.
double rounding_in_unit(const Dataset& real, const Dataset& generated, Index channel, const ChannelUnit& unit);

/// Gives each channel the mean 0 and the deviation 1 that it has in some reference paths.
class Standardiser {
 public:
  explicit Standardiser(const Dataset& reference);
  Dataset operator()(Dataset paths) const;

 private:
  std::vector<double> means_;
  std::vector<double> gains_;
};

/// A real path's history as the model can take it: without impossible values, and with one in each channel.
std::vector<double> history_for(const Model& model, const Dataset& real, Index path);

}  // namespace fusde
