#pragma once

#include <memory>
#include <span>
#include <vector>

#include <fusde/gan/model.hpp>
#include <fusde/gan/path_state.hpp>
#include <fusde/sde/neural_scan.hpp>

namespace fusde {

/// Which paths to make.
struct Draw {
  Seed seed = 0;
  std::uint64_t first_path = 0;
  Index label = -1;  ///< From Model::label_index; negative to draw each path's label.
  /// [paths, anchored channels]; empty for the model's own.
  std::span<const double> starts;
  /// Paths 2k and 2k + 1 both use all that is drawn for path k, the second with the noise's sign changed.
  bool antithetic = false;
  /// Standard normals to use instead of the seed's: for each path, Sampler::noise_size() of them.
  std::span<const float> noise;
  /// For all the paths, as in SampleOptions.
  std::span<const double> history;
  std::span<const double> conditions;
  bool draws_start = false;
  bool full_length = false;
};

class SamplingPlan;

/// Fills the caller's buffers with a model's paths, on the calling thread. After construction it allocates nothing,
/// takes no lock and leaves the floating-point mode as it found it. Each thread needs its own, and they can share one
/// Model. Its paths have the same bits as Model::sample's on the CPU.
class Sampler {
 public:
  explicit Sampler(const Model& model) : Sampler(model, std::ssize(model.times)) {}
  /// With more points than the model was trained on, it goes on in steps of the last length. Nothing vouches for those.
  Sampler(const Model& model, Index points);
  Sampler(Sampler&& other) noexcept;
  Sampler& operator=(Sampler&& other) noexcept;
  ~Sampler();

  /// A forecast has a point for each step. Any other path also has its start.
  Index points() const { return steps() + (forecasts() ? 0 : 1); }
  Index steps() const { return std::ssize(spreads_); }
  Index channels() const { return std::ssize(description_->channels); }
  Index initial_noise_size() const { return initial_noise_; }
  Index step_noise_size() const { return step_noise_; }
  Index noise_size() const { return initial_noise_ + steps() * step_noise_; }

  /// Whole paths: as many as `out`, [paths, points, channels], holds.
  void sample(const Draw& draw, std::span<float> out);

  /// Allocates.
  PathState make_state() const;
  /// Starts path `draw.first_path` and writes its start, which for a forecast is the history's last point. Supplied
  /// noise is the initial noise alone.
  void begin(const Draw& draw, PathState& state, std::span<float> point);
  /// Writes the next point, with the same bits as in a whole path. `noise` is the step's standard normals, or empty.
  void step(PathState& state, std::span<float> point, std::span<const float> noise = {});

 private:
  void accept(const Draw& draw, Index paths, Index noise_each);
  bool fits(const PathState& state) const;
  void begin_rows(const Draw& draw, Index first, Index rows, Index noise_each);
  void add_jumps(Index rows, Index first_step, Index steps);
  void decode(PathState& state, Index first, std::span<const float> readouts, std::span<float> out);
  bool forecasts() const { return description_->conditioning.context > 0; }

  std::unique_ptr<const Description> description_;
  std::unique_ptr<SamplingPlan> plan_;
  Index condition_size_;
  std::vector<float> jump_laws_;
  Index state_;
  Index initial_noise_;
  Index step_noise_;  ///< With two for each channel that jumps.
  HostSolver solver_;
  std::vector<double> lengths_;
  std::vector<float> spreads_;  ///< The square root of each step's length.

  std::vector<NoiseTerm> terms_;
  Seed terms_seed_ = 0;
  std::vector<PathState> paths_;
  std::vector<float> inputs_;
  std::vector<float> conditions_;
  std::vector<float> increments_;
  std::vector<float> registers_;
  std::vector<float> first_readouts_;
  std::vector<double> values_;
};

}  // namespace fusde
