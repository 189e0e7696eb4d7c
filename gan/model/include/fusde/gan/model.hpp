#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <fusde/core/safetensors.hpp>
#include <fusde/gan/description.hpp>
#include <fusde/gan/networks.hpp>

namespace fusde {

inline constexpr int kModelFormatVersion = 3;

struct SampleOptions {
  Seed seed = 0;
  /// A label or, of several label columns, some of them as `ward=A,sex=F`. What is not given is drawn.
  std::optional<std::string> label;
  /// One value for each anchored channel, in order; empty for the model's own.
  std::vector<double> start;
  /// For a model trained with a context: the observations to continue, [points, channels], oldest first.
  std::vector<double> history;
  /// One value for each of the model's real-valued conditions; empty to draw them.
  std::vector<double> conditions;
  /// Draws the anchored channels' starts from the law of the training paths' own.
  bool draws_start = false;
  /// Otherwise, where the data's series differ in length, each path is NaN after a drawn length.
  bool full_length = false;
};

/// A trained generator, with the description that turns its paths into the data's units. Its methods may be called
/// concurrently.
struct Model : Description {
  Generator generator;
  std::vector<double> times;  ///< Of the points, on the data's clock. A forecast's count from its history's end.

  /// An untrained model, whose parameters are tracked. Its times are mapped to [0, horizon].
  static Model random(std::vector<Channel> channels, const TimeGrid& times, Architecture sizes, Seed seed,
                      const DevicePtr& device, double horizon = 8);

  static Model load(const std::filesystem::path& path, const DevicePtr& device);
  static Model from_content(const Safetensors& content, const DevicePtr& device);
  void save(const std::filesystem::path& path) const;
  Safetensors to_content() const;

  /// [paths, points, channels]. For one build and device, a path's bits depend only on the options and its index.
  Array sample(PathRange paths, const SampleOptions& options = {}, DType dtype = DType::kFloat32) const;
  /// The same, into the caller's memory.
  void sample(PathRange paths, const SampleOptions& options, std::span<float> out) const;
  void sample(PathRange paths, const SampleOptions& options, std::span<double> out) const;
  /// How many paths to sample at a time, to keep the device busy in bounded memory.
  Index chunk_paths() const;
  /// The same paths to float32 rounding, left on the device and on the tape. `starts`, [channels] or [paths, channels],
  /// replaces the anchored channels' starts, and may be tracked. If they or the parameters are, values are not rounded
  /// to their grids, and paths do not end.
  Var sample_on_device(PathRange paths, const SampleOptions& options = {}, const Var& starts = {}) const;
  /// The index in `labels` of each path that `sample` gives; empty if the model has none.
  std::vector<Index> labels_of(PathRange paths, const SampleOptions& options) const;
  /// The conditions of each of those paths, [paths, conditions].
  std::vector<double> conditions_of(PathRange paths, const SampleOptions& options) const;
  Index label_index(const std::string& label) const;
  /// A label's text in each of its columns.
  std::vector<std::string> label_cells(Index label) const;
  /// The labels that SampleOptions::label allows.
  std::vector<Index> labels_matching(const std::string& label) const;
  /// What a user should know of such samples: a condition outside the trained range, or digits that float32 loses.
  std::vector<std::string> cautions(const SampleOptions& options, DType dtype) const;

  /// Paths in the networks' units, on the device and on the tape. A forecast begins with its history's last point.
  Var generate(Seed seed, PathRange paths, const Var& condition) const;
  /// [channels]: 1 for those that are anchored.
  Var anchor_mask() const;
};

/// [labels.size(), count], or undefined if `count` is zero.
Var one_hot(std::span<const Index> labels, Index count, const DevicePtr& device);

}  // namespace fusde
