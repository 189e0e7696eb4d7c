#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <fusde/core/safetensors.hpp>
#include <fusde/gan/conditioning.hpp>
#include <fusde/gan/networks.hpp>

namespace fusde {

inline constexpr int kModelFormatVersion = 2;

struct SampleOptions {
  Seed seed = 0;
  /// Without one, a model trained on labels draws each path's label as often as it occurred in the data.
  std::optional<std::string> label;
  /// One value for each anchored channel, in order; empty for the model's own.
  std::vector<double> start;
  /// For a model trained with a context: the observations to continue, [points, channels], oldest first.
  std::vector<double> history;
  /// One value for each of the model's real-valued conditions.
  std::vector<double> conditions;
};

/// A trained generator, with all that turns its paths into the data's units. Its methods may be called concurrently.
struct Model {
  Generator generator;
  std::vector<ChannelScaling> channels;
  std::vector<double> times;  ///< Of the points, on the data's clock. A forecast's count from its history's end.
  std::vector<std::string> labels;
  std::vector<double> label_shares;
  Conditioning conditioning;
  Reading reading;
  std::string fingerprint;  ///< Of the data and the split that it was trained on. Empty if that is not known.

  /// An untrained model, whose parameters are tracked. Its times are mapped to [0, horizon].
  static Model random(std::vector<ChannelScaling> channels, const TimeGrid& times, Architecture sizes, Seed seed,
                      const DevicePtr& device, double horizon = 8);

  static Model load(const std::filesystem::path& path, const DevicePtr& device);
  static Model from_content(const Safetensors& content, const DevicePtr& device);
  void save(const std::filesystem::path& path) const;
  Safetensors to_content() const;

  /// Float32, [paths, points, channels]. For one build and device, a path's bits depend only on the options and its
  /// index.
  Array sample(PathRange paths, const SampleOptions& options = {}) const;
  /// The same, into the caller's memory.
  void sample(PathRange paths, const SampleOptions& options, std::span<float> out) const;
  /// How many paths to sample at a time, to keep the device busy in bounded memory.
  Index chunk_paths() const;
  /// The same paths to float32 rounding, left on the device and on the tape. `starts`, [channels] or [paths, channels],
  /// replaces the anchored channels' starts, and may be tracked.
  Var sample_on_device(PathRange paths, const SampleOptions& options = {}, const Var& starts = {}) const;
  /// The index in `labels` of each path that `sample` gives; empty if the model has none.
  std::vector<Index> labels_of(PathRange paths, const SampleOptions& options) const;
  Index label_index(const std::string& label) const;

  /// Paths in the networks' units, on the device and on the tape. A forecast begins with its history's last point.
  Var generate(Seed seed, PathRange paths, const Var& condition) const;
  /// [channels]: 1 for those that are anchored.
  Var anchor_mask() const;
};

/// [labels.size(), count], or undefined if `count` is zero.
Var one_hot(std::span<const Index> labels, Index count, const DevicePtr& device);

}  // namespace fusde
