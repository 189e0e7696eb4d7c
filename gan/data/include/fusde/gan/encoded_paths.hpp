#pragma once

#include <span>
#include <vector>

#include <fusde/core/philox.hpp>
#include <fusde/gan/description.hpp>

namespace fusde {

/// Paths in the networks' units, with the networks' inputs as their conditions. A forecast's are its futures, from the
/// history's last point on. Windows that overlap share their rows.
class EncodedPaths {
 public:
  /// These are in such units already.
  explicit EncodedPaths(Dataset paths) : rows_(std::move(paths)) {}
  /// The seed decides where in its band each repeated value lies.
  EncodedPaths(const Description& description, const Dataset& data, std::span<const Index> chosen, Seed seed);

  /// All but the anchored channels' values, which here are not yet measured from their paths' starts.
  const Dataset& rows() const { return rows_; }
  /// For each channel, 1 if it is anchored. Empty if none is.
  const std::vector<double>& anchored() const { return anchored_; }

  Dataset subset(std::span<const Index> chosen) const;
  /// Evenly spaced paths, as many as have about so many values.
  Dataset thinned_to(Index values) const;

 private:
  void set_origins(const Description& description, const Dataset& data, std::span<const Index> chosen);

  Dataset rows_;
  std::vector<double> anchored_;
  std::vector<double> origins_;  ///< [paths, channels]
  std::vector<bool> continues_;  ///< Whether each origin is from a history, and so stands for the first point.
};

}  // namespace fusde
