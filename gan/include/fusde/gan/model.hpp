#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <fusde/core/safetensors.hpp>
#include <fusde/gan/networks.hpp>
#include <fusde/gan/scaling.hpp>

namespace fusde {

inline constexpr int kModelFormatVersion = 1;

struct SampleOptions {
  Seed seed = 0;
  /// Without one, a model trained on labels draws each path's label as often as it occurred in the data.
  std::optional<std::string> label;
  /// One value for each anchored channel, in order; empty for the model's own.
  std::vector<double> start;
};

/// A trained generator, with all that turns its paths into the data's units. Its methods may be called concurrently.
struct Model {
  Generator generator;
  std::vector<ChannelScaling> channels;
  std::vector<double> times;  ///< Of the points, on the data's clock.
  std::vector<std::string> labels;
  std::vector<double> label_shares;

  static Model load(const std::filesystem::path& path, const DevicePtr& device);
  static Model from_content(const Safetensors& content, const DevicePtr& device);
  void save(const std::filesystem::path& path) const;
  Safetensors to_content() const;

  /// Float32, [paths, points, channels]. For one build and device, a path's bits depend only on the options and its
  /// index.
  Array sample(PathRange paths, const SampleOptions& options = {}) const;
  /// The index in `labels` of each path that `sample` gives; empty if the model has none.
  std::vector<Index> labels_of(PathRange paths, const SampleOptions& options) const;
  Index label_index(const std::string& label) const;

  /// Paths in the networks' units, on the device and on the tape.
  Var generate(Seed seed, PathRange paths, const Var& condition) const;
};

/// [labels.size(), count], or undefined if `count` is zero.
Var one_hot(std::span<const Index> labels, Index count, const DevicePtr& device);

}  // namespace fusde
