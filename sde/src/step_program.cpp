// Records the solvers' formulas, and the steps of the adjoint equation.
#include <fusde/sde/step_program.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>

#include <fusde/core/error.hpp>

namespace fusde {
namespace {

using Kind = StepOp::Kind;

template <class T>
int find_or_add(std::vector<T>& list, const T& item) {
  const auto index = static_cast<int>(std::ranges::find(list, item) - list.begin());
  if (index == std::ssize(list)) list.push_back(item);
  return index;
}

struct Term {
  Term(StepProgram* program = nullptr, int op = kAbsent) : program(program), op(op) {}

  // Ops that are linear in a zero are left out.
  Term then(Kind kind, Term b = {}, StepWeight weight = {}, Term c = {}) const {
    return {program, find_or_add(program->ops, {kind, op, b.op, c.op, 0, weight})};
  }
  Term plus(StepWeight weight, Term y) const {
    if (weight.factor == 0 || y.op == kAbsent) return *this;
    return op == kAbsent && weight == 1 ? y : then(Kind::kAdd, y, weight);
  }
  Term zero() const { return {program}; }

  friend Term operator+(Term a, Term b) { return a.plus(1, b); }
  friend Term operator-(Term a, Term b) { return a.plus(-1, b); }
  friend Term operator*(StepWeight weight, Term x) { return x.zero().plus(weight, x); }
  friend Term operator*(Term a, Term b) {
    return a.op == kAbsent || b.op == kAbsent ? a.zero() : a.then(Kind::kMultiply, b);
  }
  friend Term operator-(Term a, StepWeight weight) {
    return weight.factor == 0 ? a : a.then(Kind::kShift, {}, -weight);
  }

  StepProgram* program;
  int op;
};

// Stepper's algebra. A time is a fraction of the step, and a Matrix an evaluation.
class RecordingAlgebra {
 public:
  using Scalar = StepWeight;
  using Vector = Term;
  using Matrix = Term;

  explicit RecordingAlgebra(StepProgram& program) : program_(program) {}

  Term source(Kind kind, int index = 0) const {
    return {&program_, find_or_add(program_.ops, {.kind = kind, .index = index})};
  }
  Term diffusion(double fraction, Term x) const {
    const int stage = find_or_add(program_.fractions, fraction);
    return {&program_, find_or_add(program_.ops, {.kind = Kind::kEvaluate, .a = x.op, .index = stage})};
  }
  Term drift(double fraction, Term x) const { return diffusion(fraction, x).then(Kind::kDrift); }
  Term apply(Term g, Term z) const { return channels() == 0 || z.op == kAbsent ? zero() : g.then(Kind::kApply, z); }
  Term derivative(Kind kind, Term value, Term g, Term other) const {
    return value.op == kAbsent || other.op == kAbsent ? zero() : value.then(kind, g, {}, other);
  }
  Term along(double /*t*/, Term /*x*/, Term g, Term direction, Term z) const {
    return derivative(Kind::kAlong, apply(g, z), g, direction);
  }
  Term against(double /*t*/, Term /*x*/, Term g, Term weights) const {
    return derivative(Kind::kAgainst, apply(g, ones()), g, weights);
  }

  static double time(int /*step*/, double fraction) { return fraction; }
  static StepWeight length(int /*step*/) { return {1, 1}; }
  Term increment(int /*step*/) const { return source(Kind::kIncrement); }
  Term space_time_area(int /*step*/) const { return source(Kind::kSpaceTimeArea); }
  Term area_column(int /*step*/, int channel) const { return source(Kind::kAreaColumn, channel); }
  Term ones() const { return source(Kind::kOnes); }
  Term unit(int channel) const { return source(Kind::kUnit, channel); }
  Term zero() const { return {&program_}; }
  static Term add(Term x, StepWeight weight, Term y) { return x.plus(weight, y); }
  Term lost(Term x, Term y) const { return program_.kind.compensated ? x.then(Kind::kLost, y) : zero(); }
  static Term constant(Term x) { return x.op == kAbsent ? x : x.then(Kind::kConstant); }
  int channels() const { return static_cast<int>(program_.kind.channels); }
  Noise noise() const { return program_.kind.noise; }
  Calculus calculus() const { return program_.kind.calculus; }

 private:
  StepProgram& program_;
};

void record_forward(StepProgram& program) {
  const RecordingAlgebra algebra(program);
  const SolverTraits& traits = traits_of(program.kind.solver);
  const auto slot = [&](int index) { return algebra.source(Kind::kCarried, index); };
  Stepper stepper(algebra, program.kind.solver, traits, slot(StepProgram::kState));
  if (program.kind.compensated) stepper.lost = slot(StepProgram::kLost);
  if (traits.first_same_as_last) {
    stepper.probe = slot(StepProgram::kProbe);
    stepper.travel = slot(StepProgram::kTravel);
    stepper.last_diffusion = slot(StepProgram::kEvaluation);
    stepper.last_drift = stepper.last_diffusion.then(Kind::kDrift);
  }
  stepper.advance(0);
  program.next = {stepper.state.op, stepper.lost.op, stepper.probe.op, stepper.travel.op, stepper.last_diffusion.op};
  if (!program.kind.compensated) program.next[StepProgram::kTravel] = kAbsent;
  if (!traits.first_same_as_last) std::fill(program.next.begin() + StepProgram::kProbe, program.next.end(), kAbsent);
}

// Li, Wong, Chen and Duvenaud (2020). The adjoint of an Ito equation is that of its Stratonovich form, written in turn
// as an Ito equation in reversed time.
class AdjointRecorder {
 public:
  explicit AdjointRecorder(StepProgram& program) : program_(program), a_(program) {}

  void record() {
    const Pair start{a_.source(Kind::kCarried, StepProgram::kState), a_.source(Kind::kCarried, StepProgram::kAdjoint)};
    const SolverTraits& traits = traits_of(program_.kind.solver);
    const bool milstein = program_.kind.solver == Solver::kMilstein && a_.noise() == Noise::kDiagonal;
    require(milstein || (traits.stage_count > 0 && !traits.first_same_as_last), "[solve] ", traits.name,
            " cannot solve this adjoint equation");
    Pair state = start;
    Pair probe = start;
    if (milstein) state = sum(sum(start, 1, change(0, start, 1, 1, Kind::kGather)), 1, milstein_terms(start));
    for (int index = 0; index < traits.stage_count; ++index) {
      const Stage& s = traits.stages.at(index);
      const Pair gained = change(s.fraction, probe, s.state_drift, s.state_noise, Kind::kGather);
      const bool same = s.probe_drift == s.state_drift && s.probe_noise == s.state_noise;
      const Pair ahead = same ? gained : change(s.fraction, probe, s.probe_drift, s.probe_noise, Kind::kAgainst);
      state = sum(state, 1, gained);
      probe = sum(sum(ahead, s.probe_state, state), s.probe_probe, probe);
    }
    program_.next = {state.x.op, state.adjoint.op, kAbsent, kAbsent, kAbsent};
  }

 private:
  struct Pair {
    Term x;
    Term adjoint;
  };

  static Pair sum(Pair a, double weight, Pair b) { return {a.x.plus(weight, b.x), a.adjoint.plus(weight, b.adjoint)}; }

  Pair change(double fraction, Pair at, double of_drift, double of_noise, Kind pull) const {
    const Term g = a_.diffusion(fraction, at.x);
    const StepWeight dt(of_drift, 1);
    Term drift = g.then(Kind::kDrift);
    Term extra = a_.zero();
    const bool diagonal = a_.noise() == Noise::kDiagonal;
    const bool corrected = a_.calculus() == Calculus::kIto && a_.noise() != Noise::kAdditive && of_drift != 0;
    for (int channel = 0; corrected && channel < (diagonal ? 1 : a_.channels()); ++channel) {
      const Term column = a_.apply(g, diagonal ? a_.ones() : a_.unit(channel));
      drift = drift - a_.derivative(diagonal ? Kind::kAgainst : Kind::kAlong, column, g, column);
      extra = extra + a_.derivative(pull, column, g, dt * a_.derivative(Kind::kAgainst, column, g, at.adjoint));
    }
    const Term forward = (of_noise * a_.apply(g, a_.increment(0))).plus(dt, drift);
    return {-1 * forward, a_.derivative(pull, forward, g, at.adjoint) + extra};
  }

  Pair milstein_terms(Pair at) const {
    const Term g = a_.diffusion(0, at.x);
    const Term column = a_.apply(g, a_.ones());
    const Term w = a_.increment(0);
    const Term iterated = 0.5 * (w * w - StepWeight(a_.calculus() == Calculus::kIto ? 1 : 0, 1));
    const auto pulled = [&](Term weights) { return a_.derivative(Kind::kAgainst, column, g, weights); };
    const Term weights = at.adjoint * iterated;
    return {pulled(iterated * column),
            a_.derivative(Kind::kGather, column, g, weights * pulled(a_.ones())) +
                a_.derivative(Kind::kGather, pulled(RecordingAlgebra::constant(weights * column)), g, -1 * a_.ones())};
  }

  StepProgram& program_;
  RecordingAlgebra a_;
};

// Drops the ops that nothing reads, and notes what is asked of each evaluation.
void tidy(StepProgram& program) {
  std::vector<StepOp>& ops = program.ops;
  std::vector<bool> live(ops.size());
  for (const int op : program.next) {
    if (op != kAbsent) live[op] = true;
  }
  if (program.carries_evaluation()) {
    StepOp& kept = ops[program.next[StepProgram::kEvaluation]];
    kept.wants_drift = true;
    kept.wants_diffusion = program.kind.channels > 0;
  }
  for (std::size_t index = ops.size(); index-- > 0;) {
    const StepOp& op = ops[index];
    if (!live[index]) continue;
    for (const int operand : {op.a, op.b, op.c}) {
      if (operand != kAbsent) live[operand] = true;
    }
    if (op.kind == Kind::kDrift) ops[op.a].wants_drift = true;
    if (op.kind == Kind::kApply) ops[op.a].wants_diffusion = true;
    if (op.kind >= Kind::kAlong) ops[op.b].differentiated = true;
    if (op.weight.power != 0) find_or_add(program.powers, op.weight.power);
  }
  Ids positions;
  std::vector<StepOp> kept;
  const auto move = [&](int& op) { op = op == kAbsent ? kAbsent : positions[op]; };
  for (std::size_t index = 0; index < ops.size(); ++index) {
    positions.push_back(static_cast<int>(kept.size()));
    if (!live[index]) continue;
    StepOp& op = kept.emplace_back(ops[index]);
    for (int* operand : {&op.a, &op.b, &op.c}) move(*operand);
  }
  ops = std::move(kept);
  std::ranges::for_each(program.next, move);
}

}  // namespace

// A path that has taken all its own steps waits in steps of no length.
double StepWeight::at(double length) const {
  return factor * (power == 0 ? 1 : power == 1 || length == 0 ? length : std::pow(length, power));
}

const StepProgram& StepProgram::of(StepKind kind) {
  static std::mutex mutex;
  static std::map<StepKind, StepProgram> programs;
  const std::lock_guard lock(mutex);
  if (const auto found = programs.find(kind); found != programs.end()) return found->second;
  StepProgram program{.kind = kind, .fractions = {0}};
  kind.adjoint ? AdjointRecorder(program).record() : record_forward(program);
  tidy(program);
  constexpr double kInset = 0x1p-24;
  for (double& fraction : program.fractions)
    fraction = kind.inset ? std::clamp(fraction, kInset, 1 - kInset) : fraction;
  return programs.emplace(kind, std::move(program)).first->second;
}

std::vector<double> StepProgram::stage_times(const std::vector<double>& steps) const {
  std::vector<double> times;
  for (std::size_t step = 0; step + 1 < steps.size(); ++step) {
    for (int stage = 0; stage < std::ssize(fractions); ++stage)
      times.push_back(time(stage, steps[step], steps[step + 1]));
  }
  std::ranges::sort(times);
  times.erase(std::unique(times.begin(), times.end()), times.end());
  return times;
}

}  // namespace fusde
