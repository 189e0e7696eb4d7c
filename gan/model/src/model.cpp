#include <fusde/gan/model.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/kernels/devices.hpp>

#include "plan.hpp"

namespace fusde {
namespace {

void check_paths(PathRange paths) {
  require(paths.count >= 1, "the number of paths must be at least 1, not ", paths.count);
  require(paths.first <= std::numeric_limits<std::uint64_t>::max() - (paths.count - 1),
          "path indices must be under 2^64");
}

// A model is the discrete map that it was trained as, so its paths stand whatever its solver's two states do.
Var readouts_of(Generator generator, Seed seed, PathRange paths, const Var& condition) {
  generator.stepping.reversible_tolerance = HUGE_VAL;
  return generator.sample(seed, paths, condition).values;
}

// Calls `visit(place, state)` as each path begins.
template <class Visit>
void for_each_path(SamplingPlan& plan, PathRange paths, const SampleOptions& options, const Visit& visit) {
  check_paths(paths);
  PathState state = plan.make_state();
  for (Index i = 0; i < paths.count; ++i) {
    plan.begin(options.seed, paths.first + i, options.start, state);
    visit(i, state);
  }
}

template <class Number>
void sample_into(const Model& model, PathRange paths, const SampleOptions& options, std::span<Number> out) {
  check_paths(paths);
  SamplingPlan plan(model, options);
  const Index size = std::ssize(model.times) * std::ssize(model.channels);
  require(std::ssize(out) == paths.count * size, paths.count, " paths of ", size, " numbers do not fill ", out.size());
  const Networks& networks = model.generator.networks;
  Var condition;
  if (const Index width = networks.conditions(); width > 0) {
    std::vector<float> rows(paths.count * width);
    for_each_path(plan, paths, options,
                  [&](Index i, const PathState& state) { plan.write_condition(state, &rows[i * width]); });
    condition = Tensor(Array({paths.count, width}, std::move(rows)), networks.device());
  }
  Tensor readouts = readouts_of(model.generator, options.seed, paths, condition).value();
  if (networks.device()->name() != "cpu") readouts = Tensor(readouts.to_array(), cpu_device());
  std::vector<double> values(readouts.count() / paths.count);
  for_each_path(plan, paths, options, [&](Index i, PathState& state) {
    plan.decode(state, 0, {readouts.data<float>() + i * values.size(), values.size()}, values);
    std::copy(values.end() - size, values.end(), out.begin() + i * size);
  });
}

// Labels and conditions do not depend on the history, so they can be had without one.
SampleOptions with_any_history(const Model& model, SampleOptions options) {
  if (options.history.empty()) options.history.assign(model.conditioning.context * model.channels.size(), 1);
  return options;
}

std::vector<std::string> comma_parts(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, ',');) parts.push_back(part);
  return parts;
}

}  // namespace

Var one_hot(std::span<const Index> labels, Index count, const DevicePtr& device) {
  if (count == 0) return {};
  std::vector<float> rows(labels.size() * count);
  for (std::size_t row = 0; row < labels.size(); ++row) rows.at(row * count + labels[row]) = 1;
  return Tensor(Array({std::ssize(labels), count}, std::move(rows)), device);
}

Model Model::random(std::vector<Channel> channels, const TimeGrid& times, Architecture sizes, Seed seed,
                    const DevicePtr& device, double horizon) {
  sizes.channels = std::ssize(channels);
  std::vector<double> model_times;
  for (const double time : times.times())
    model_times.push_back(horizon * (time - times.front()) / (times.back() - times.front()));
  const Stepping stepping{TimeGrid(std::move(model_times)), {horizon / 2, 2 / horizon}};
  return {{std::move(channels)}, Generator::random(sizes, stepping, seed, device), times.times()};
}

Index Model::label_index(const std::string& label) const {
  require(!labels.empty(), "the model was trained without labels, so it has no label '", label, "'");
  const auto found = std::ranges::find(labels, label);
  if (found == labels.end())
    throw std::invalid_argument(message("the model has no label '", label, "'; it has ", join(labels)));
  return found - labels.begin();
}

std::vector<std::string> Model::label_cells(Index label) const {
  const std::size_t columns = reading.options.labels.size();
  std::vector<std::string> cells = columns > 1 ? comma_parts(labels.at(label)) : std::vector{labels.at(label)};
  cells.resize(std::max<std::size_t>(1, columns));
  return cells;
}

std::vector<Index> Model::labels_matching(const std::string& label) const {
  const std::vector<std::string>& columns = reading.options.labels;
  std::vector<Index> matching;
  for (Index i = 0; columns.size() > 1 && i < std::ssize(labels); ++i) {
    std::vector<std::string> named = label_cells(i);
    for (std::size_t k = 0; k < columns.size(); ++k) named[k] = columns[k] + '=' + named[k];
    const auto has = [&](const std::string& part) { return std::ranges::count(named, part) > 0; };
    if (!label.empty() && label_shares[i] > 0 && std::ranges::all_of(comma_parts(label), has)) matching.push_back(i);
  }
  return matching.empty() ? std::vector{label_index(label)} : matching;
}

std::vector<Index> Model::labels_of(PathRange paths, const SampleOptions& options) const {
  if (!options.label && labels.empty()) return {};
  SamplingPlan plan(*this, with_any_history(*this, options));
  std::vector<Index> result;
  for_each_path(plan, paths, options, [&](Index, const PathState& state) { result.push_back(state.label); });
  return result;
}

std::vector<double> Model::conditions_of(PathRange paths, const SampleOptions& options) const {
  SamplingPlan plan(*this, with_any_history(*this, options));
  std::vector<double> result;
  for_each_path(plan, paths, options,
                [&](Index, const PathState&) { std::ranges::copy(plan.conditions(), std::back_inserter(result)); });
  return result;
}

std::vector<std::string> Model::cautions(const SampleOptions& options, DType dtype) const {
  std::vector<std::string> all;
  for (std::size_t i = 0; i < std::min(options.conditions.size(), conditioning.ranges.size()); ++i) {
    const auto [low, high] = conditioning.ranges[i];
    if (options.conditions[i] < low || options.conditions[i] > high) {
      all.push_back(message("the condition '", conditioning.names[i], "' is ", options.conditions[i],
                            ", and training saw only ", low, " to ", high));
    }
  }
  if (dtype == DType::kFloat32 && needs_float64())
    all.emplace_back("float32 has too few digits for these values; ask for float64");
  return all;
}

Var Model::anchor_mask() const {
  std::vector<double> mask;
  for (const Channel& channel : channels) mask.push_back(channel.anchored ? 1 : 0);
  return generator.networks.readout.parameters().value().holding({std::ssize(channels)}, std::move(mask));
}

Var Model::generate(Seed seed, PathRange paths, const Var& condition) const {
  Var values = readouts_of(generator, seed, paths, condition);
  std::vector<double> own;
  std::vector<double> first;
  for (const Channel& channel : channels) {
    own.push_back(channel.scale == 0 || channel.fixed ? 0 : 1);
    first.push_back(channel.scale == 0 ? 0 : channel.fixed ? 1 : channel.anchored ? -1 : 0);
  }
  const auto weights = [&](const std::vector<double>& numbers) {
    return values.value().holding({std::ssize(numbers)}, numbers);
  };
  const Var kept = std::ranges::count(own, 0) > 0 ? values * weights(own) : values;
  return std::ranges::count(first, 0) < std::ssize(first) ? kept + slice(values, 1, 0, 1) * weights(first) : kept;
}

Array Model::sample(PathRange paths, const SampleOptions& options, DType dtype) const {
  const Shape shape{std::max<Index>(paths.count, 0), std::ssize(times), std::ssize(channels)};
  return with_type(dtype, [&]<class Number>(Number) {
    std::vector<Number> values(shape.count());
    sample(paths, options, values);
    return Array(shape, std::move(values));
  });
}

void Model::sample(PathRange paths, const SampleOptions& options, std::span<float> out) const {
  sample_into(*this, paths, options, out);
}

void Model::sample(PathRange paths, const SampleOptions& options, std::span<double> out) const {
  sample_into(*this, paths, options, out);
}

Index Model::chunk_paths() const {
  const Index values = Index{1} << (generator.networks.device()->name() == "cpu" ? 20 : 24);
  return std::clamp<Index>(values / (std::ssize(times) * std::ssize(channels)), 1, values / 64);
}

Var Model::sample_on_device(PathRange paths, const SampleOptions& options, const Var& starts) const {
  check_paths(paths);
  SamplingPlan plan(*this, options, starts.defined());
  const Tensor& like = generator.networks.readout.parameters().value();
  DevicePaths begun =
      plan.begin(options.seed, paths, like, starts.defined() ? starts : plan.starts_on_device(options.start, like));
  return without_history(*this, plan.decode(begun, 0, readouts_of(generator, options.seed, paths, begun.condition)));
}

}  // namespace fusde
