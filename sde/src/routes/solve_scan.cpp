#include "routes/solve_scan.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/kernels/derive.hpp>

#include "noise/bounded_cache.hpp"
#include "routes/run_step.hpp"

namespace fusde {
namespace {

using Value = StepValue<Ids>;
using Role = Port::Role;

bool takes_driver(const Program& program) {
  return std::ranges::any_of(program.graph.nodes(), [](const Node& node) {
    return node.kind == Node::Kind::kArgument && node.index == TracedFields::kDriver;
  });
}

// Runs a StepProgram on Ids. A diffusion is kept channel by channel, so that a lone path has each one's column along
// the lanes.
class ScanBuilder {
 public:
  explicit ScanBuilder(const ScanRecipe& recipe)
      : recipe_(recipe),
        step_(*recipe.step),
        state_(recipe.state),
        channels_(static_cast<int>(step_.kind.channels)),
        graph_(scan_.graph) {
    add_ports();
  }

  ScanProgram forward() {
    scan_.samples = recipe_.readout.has_value();
    const bool evaluation = step_.carries_evaluation();
    StepSlots<Ids> slots;
    for (int slot = 0; slot < StepProgram::kEvaluation; ++slot) slots.at(slot).vector = scan_.carry(state_);
    if (evaluation) {
      slots.back().drift = scan_.carry(state_);
      if (channels_ > 0) slots.back().diffusion = scan_.carry(diagonal() ? state_ : state_ * channels_);
    }
    const Ids& state = slots[StepProgram::kState].vector;

    const Ids start = scan_.read(kStartPort, 0);
    const auto part = [&](int index) { return pick(start, sequence(index * state_, state_)); };
    StepSlots<Ids> first;
    first[StepProgram::kState].vector = part(0);
    first[StepProgram::kProbe].vector = part(recipe_.start_parts > 1 ? 1 : 0);
    if (recipe_.start_parts > 2) first[StepProgram::kLost].vector = part(2);
    choice_ = &recipe_.choices.front();
    if (evaluation) first.back() = evaluate(first_evaluation(step_), first[StepProgram::kProbe].vector);
    add_phase(first);

    effects_ = {graph_.write({kOutputPort, 0, 0},
                             recipe_.readout ? recipe_.readout->apply(graph_, kReadoutPort, state) : state)};
    add_phase({});

    Ids end =
        joined(joined(state, evaluation ? slots[StepProgram::kProbe].vector : state), slots[StepProgram::kLost].vector);
    end.resize(std::size_t{1} * recipe_.end_parts * state_);
    if (!end.empty()) effects_.push_back(graph_.write({kEndPort, 0, 0}, end));
    if (recipe_.gives_travel)
      effects_.push_back(graph_.write({kTravelPort, 0, 0}, graph_.sum(state_, slots[StepProgram::kTravel].vector)));
    add_phase({});
    return with_steps(slots);
  }

  ScanProgram adjoint() {
    scan_.ports[kOutputPort].role = Role::kCotangent;
    for (std::size_t port = 0; port < recipe_.gradients.size(); ++port) {
      Port twin = scan_.ports[port];
      twin.role = Role::kGradient;
      const int index = scan_.add_port(twin);
      gradient_ports_.push_back(recipe_.gradients[port] ? index : kAbsent);
    }
    gradient_ports_.resize(scan_.ports.size(), kAbsent);
    StepSlots<Ids> slots{Value{scan_.carry(state_)}, Value{scan_.carry(state_)}};
    const Ids& adjoint = slots[StepProgram::kAdjoint].vector;
    add_phase({});
    add_phase({Value{scan_.read(kStatesPort, 0)}, Value{graph_.add(adjoint, scan_.read(kOutputPort, 0))}});
    effects_ = {graph_.write({kEndPort, 0, 0}, adjoint)};
    add_phase({});
    return with_steps(slots);
  }

  // What run_step calls.

  Value evaluate(const StepOp& op, const Ids& x) {
    Value value{.vector = op.differentiated ? graph_.variable(x) : x, .stage = op.index};
    const std::vector<Ids> outputs = call(value, Ids(channels_));
    value.drift = outputs[0];
    if (!op.wants_diffusion || takes_driver(program_of(value))) return value;
    const int columns = static_cast<int>(outputs[1].size()) / state_;
    for (int column = 0; column < columns; ++column)
      value.diffusion = joined(std::move(value.diffusion), pick(outputs[1], sequence(column, state_, columns)));
    value.diffusion = graph_.reordered(value.diffusion);
    return value;
  }

  Ids apply(const Value& value, const Ids& z) {
    if (value.diffusion.empty()) return call(value, z)[1];
    if (diagonal()) return graph_.multiply(value.diffusion, z);
    Ids diffusion;
    Ids factors;
    for (int channel = 0; channel < channels_; ++channel) {
      if (z[channel] == kZero) continue;
      diffusion = joined(std::move(diffusion), pick(value.diffusion, sequence(channel * state_, state_)));
      factors.insert(factors.end(), state_, z[channel]);
    }
    return graph_.sum(static_cast<int>(factors.size()) / state_, graph_.multiply(diffusion, factors));
  }

  Ids add(const Ids& a, StepWeight weight, const Ids& b) {
    const Ids term = weight.power == 0 ? b : graph_.multiply(b, Ids(b.size(), power(weight)));
    // The drift's term joins the sum over the channels, which saves a pass.
    if (weight.factor == 1 && weight.power != 0 && graph_.is_whole(a) &&
        graph_.node_of(a[0]).kind == Node::Kind::kSum) {
      const Node& sum = graph_.node_of(a[0]);
      return graph_.sum(sum.index + 1, joined(term, sum.operands[0]));
    }
    return a.empty() ? graph_.map({MapOp::kAffine, weight.factor}, term)
                     : graph_.map({MapOp::kCombine, 1, weight.factor}, a, term);
  }

  Ids shift(const Ids& a, StepWeight weight) { return add(a, weight, Ids(a.size(), kOne)); }
  Ids map(MapOp op, const Ids& a, const Ids& b) { return graph_.map({op}, a, b); }
  Ids constant(const Ids& a) { return graph_.map({MapOp::kStop}, a); }
  Ids along(const Ids& a, const Ids& x, const Ids& direction) { return push_forward(graph_, a, {{x, direction}}); }

  Ids against(const Ids& a, const Ids& x, const Ids& weights, bool gathers) {
    const Cotangents cotangents = pull_back(graph_, {a, weights}, {x}, gathers ? gradient_ports_ : Ids());
    effects_ = joined(std::move(effects_), cotangents.effects);
    return cotangents.of_variables.front();
  }

  Ids control(StepOp::Kind kind, int channel) {
    Ids ids(channels_, kind == StepOp::Kind::kOnes ? kOne : kZero);
    switch (kind) {
      case StepOp::Kind::kIncrement: return scan_.read(kIncrementPort, 0);
      case StepOp::Kind::kSpaceTimeArea: return scan_.read(kSpaceTimePort, 0);
      case StepOp::Kind::kAreaColumn: return pick(scan_.read(kAreaPort, 0), sequence(channel, channels_, channels_));
      case StepOp::Kind::kUnit: ids[channel] = kOne; return ids;
      default: return ids;
    }
  }

 private:
  bool diagonal() const { return step_.kind.noise == Noise::kDiagonal; }
  int stages() const { return static_cast<int>(step_.fractions.size()); }
  const Program& program_of(const Value& value) const { return *recipe_.branches[(*choice_)[value.stage]].program; }

  void add_ports() {
    const int output = recipe_.readout ? static_cast<int>(recipe_.readout->outputs()) : state_;
    scan_.columns = recipe_.columns();
    scan_.ports = {{state_ * recipe_.start_parts, true},
                   {stages() + static_cast<int>(step_.powers.size()), recipe_.clock_by_path},
                   {channels_, true, recipe_.draws_noise ? Role::kIncrements : Role::kInput},
                   {channels_, true,
                    recipe_.draws_noise && traits_of(step_.kind.solver).needs == LevyArea::kSpaceTime ? Role::kAreas
                                                                                                      : Role::kInput},
                   {channels_ * channels_, true},
                   {recipe_.readout ? static_cast<int>(recipe_.readout->parameter_count()) : 0},
                   {output, true, Role::kOutput, recipe_.time_first},
                   {state_ * recipe_.end_parts, true, Role::kOutput},
                   {1, true, Role::kOutput},
                   {state_, true, Role::kInput, recipe_.time_first}};
    for (const auto& [program, tables] : recipe_.branches) {
      first_ports_.push_back(static_cast<int>(scan_.ports.size()));
      for (Port port : program->ports) {
        port.rows_first = true;
        scan_.add_port(port);
      }
    }
  }

  Id power(StepWeight weight) {
    return scan_.read(kClockPort, 0)[stages() + (std::ranges::find(step_.powers, weight.power) - step_.powers.begin())];
  }

  // The branch's program, inlined.
  std::vector<Ids> call(const Value& value, const Ids& driver) {
    const int index = (*choice_)[value.stage];
    const ScanRecipe::Branch& branch = recipe_.branches[index];
    const Program& program = *branch.program;
    const Ids ports = sequence(first_ports_[index], static_cast<int>(program.ports.size()));
    const auto substitute = [&](int /*index*/, const Node& node) -> Ids {
      if (node.kind == Node::Kind::kArgument) {
        return node.index == TracedFields::kState  ? value.vector
               : node.index == TracedFields::kTime ? Ids{scan_.read(kClockPort, 0)[value.stage]}
                                                   : driver;
      }
      if (node.kind != Node::Kind::kRead) return {};
      const int port = node.place.port;
      const auto table = static_cast<int>(std::count(branch.tables.begin(), branch.tables.begin() + port, true));
      const int column = branch.tables[port] ? recipe_.table_column(value.stage, table) : kAbsent;
      return graph_.read(scan_.place(ports[port], column, node.place.offset), node.size);
    };
    const Ids roots = joined(program.outputs[0], program.outputs[1]);
    const Ids translation = graph_.absorb(program.graph, program.graph.needed_by(roots), substitute, ports);
    return {pick(translation, program.outputs[0]), pick(translation, program.outputs[1])};
  }

  void add_phase(const StepSlots<Ids>& slots) {
    Phase phase{.effects = std::exchange(effects_, {})};
    for (int slot = 0; slot < StepProgram::kEvaluation; ++slot) phase.next.push_back(slots.at(slot).vector);
    phase.next.insert(phase.next.end(), {slots.back().drift, slots.back().diffusion});
    scan_.phases.push_back(std::move(phase));
  }

  ScanProgram with_steps(const StepSlots<Ids>& slots) {
    for (const Ids& choice : recipe_.choices) {
      choice_ = &choice;
      add_phase(run_step(step_, *this, slots));
    }
    return std::move(scan_);
  }

  const ScanRecipe& recipe_;
  const StepProgram& step_;
  int state_;
  int channels_;
  ScanProgram scan_;
  Graph& graph_;
  Ids first_ports_;
  Ids gradient_ports_;
  // Of the phase in hand.
  const Ids* choice_ = nullptr;
  Ids effects_;
};

}  // namespace

int ScanRecipe::most_tables() const {
  Index most = 0;
  for (const Branch& branch : branches) most = std::max<Index>(most, std::ranges::count(branch.tables, true));
  return static_cast<int>(most);
}

std::shared_ptr<const Scan> solve_scan(ScanRecipe recipe) {
  static BoundedCache<ScanRecipe, std::shared_ptr<const Scan>> cache;
  return cache.get(std::move(recipe), [](const ScanRecipe& key) {
    ScanBuilder builder(key);
    return std::make_shared<const Scan>(key.step->kind.adjoint ? builder.adjoint() : builder.forward());
  });
}

void add_clock_row(const StepProgram& step, Clock clock, double from, double to, std::vector<float>& rows) {
  const double length = step.kind.adjoint ? from - to : to - from;
  for (const double fraction : step.fractions)
    rows.push_back(static_cast<float>(clock(from) + fraction * (clock(to) - clock(from))));
  for (const double power : step.powers) rows.push_back(static_cast<float>(StepWeight(1, power).at(length)));
}

}  // namespace fusde
