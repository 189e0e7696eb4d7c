// What fusde.torch's tracer builds programs with, and the solvers' steps for its own interpreter.
#include <nanobind/stl/shared_ptr.h>

#include <fusde/sde/traced_fields.hpp>

#include "solves.hpp"

namespace fusde::python {
namespace {

constexpr std::array<std::string_view, kMapOps - 1> kMapNames{
    "fill",      "copy",       "stop",       "affine",        "tanh",  "sigmoid", "softplus", "relu",
    "silu",      "silu_slope", "abs",        "sign",          "floor", "clamp",   "exp",      "expm1",
    "log",       "log1p",      "sqrt",       "sin",           "cos",   "atan",    "erf",      "reciprocal_or_zero",
    "is_finite", "combine",    "multiply",   "divide",        "power", "maximum", "minimum",  "less",
    "equal",     "where",      "tanh_slope", "sigmoid_slope", "lost"};
static_assert(kMapNames[static_cast<int>(MapOp::kLost)] == "lost");

constexpr std::array<std::string_view, 17> kStepOpNames{
    "carried", "increment", "space_time_area", "area_column", "ones", "unit",  "evaluate", "drift", "apply",
    "add",     "shift",     "multiply",        "constant",    "lost", "along", "against",  "gather"};
static_assert(kStepOpNames[static_cast<int>(StepOp::Kind::kGather)] == "gather");

struct ProgramBuilder {
  Graph graph;

  Graph& checked() {
    require<Untraceable>(graph.values() <= 4 * kMostProgramValues, "it is too large for the kernels");
    return graph;
  }
};

std::shared_ptr<Program> finish(const ProgramBuilder& builder, const std::vector<std::pair<int, bool>>& ports,
                                const std::vector<Ids>& outputs) {
  auto program = std::make_shared<Program>();
  for (const auto& [size, by_path] : ports) program->ports.push_back({size, by_path});
  const Ids translation =
      program->graph.absorb(builder.graph, builder.graph.needed_by(joined(outputs.at(0), outputs.at(1))),
                            [](int, const Node&) { return Ids(); });
  for (const Ids& output : outputs) program->outputs.push_back(pick(translation, output));
  return program;
}

Index count_of(const Program& program, Node::Kind kind) {
  return std::ranges::count(program.graph.nodes(), kind, &Node::kind);
}

nb::list ops_of(const StepProgram& program) {
  nb::list ops;
  for (const StepOp& op : program.ops) {
    ops.append(nb::make_tuple(name_of(kStepOpNames, op.kind), op.a, op.b, op.c, op.index, op.weight.factor,
                              op.weight.power, op.wants_drift, op.wants_diffusion, op.differentiated));
  }
  return ops;
}

}  // namespace

void bind_programs(nb::module_& module) {
  module.attr("STATE") = static_cast<int>(TracedFields::kState);
  module.attr("DRIVER") = static_cast<int>(TracedFields::kDriver);
  module.attr("MOST_BRANCHES") = kMostBranches;
  module.attr("MOST_STEPS") = kMaxSteps;
  module.attr("REVERSIBLE_TOLERANCE") = SolveOptions().reversible_tolerance;
  nb::class_<Program>(module, "Program", "For fusde.torch.")
      .def("holds_weights", &Program::holds_weights)
      .def_prop_ro("fits", &Program::fits)
      .def_prop_ro("layers", [](const Program& self) { return count_of(self, Node::Kind::kDense); })
      .def_prop_ro("other_ops", [](const Program& self) {
        return count_of(self, Node::Kind::kMap) + count_of(self, Node::Kind::kSum);
      });
  nb::class_<ProgramBuilder>(module, "ProgramBuilder", "For fusde.torch.")
      .def(nb::init<>())
      .def("constant", [](ProgramBuilder& self, double value) { return self.checked().constant(value); })
      .def("argument",
           [](ProgramBuilder& self, int index, int size) { return self.graph.argument(index, size).front(); })
      .def("read",
           [](ProgramBuilder& self, int port, int offset, int size) {
             return self.checked().read({port, offset}, size).front();
           })
      .def("map",
           [](ProgramBuilder& self, std::string_view op, double alpha, double beta, const Ids& a, const Ids& b) {
             return self.checked().map({parse_name<MapOp>("op", kMapNames, op), alpha, beta}, a, b);
           })
      .def("sum", [](ProgramBuilder& self, int count, const Ids& terms) { return self.checked().sum(count, terms); })
      .def("dense",
           [](ProgramBuilder& self, int port, Ids rows, Ids columns, const Ids& x) {
             return self.checked().dense({port, std::move(rows), std::move(columns)}, x);
           })
      .def("finish", finish);
  nb::class_<StepProgram>(module, "StepProgram", "For fusde.torch.")
      .def("ops", ops_of)
      .def("stage_times", &StepProgram::stage_times)
      .def_ro("fractions", &StepProgram::fractions)
      .def_prop_ro("next", [](const StepProgram& self) { return Ids(self.next.begin(), self.next.end()); })
      .def_prop_ro("is_adjoint", [](const StepProgram& self) { return self.kind.adjoint; })
      .def_prop_ro("is_inset", [](const StepProgram& self) { return self.kind.inset; });
  module.def(
      "step_program",
      [](const SolveMethod& method, Index channels, bool compensated, bool adjoint, bool inset) -> const StepProgram& {
        if (!adjoint) check_suits(method.solver, method.noise, method.calculus);
        return StepProgram::of({method.solver, method.noise, method.calculus, channels, compensated, adjoint, inset});
      },
      nb::rv_policy::reference);
}

}  // namespace fusde::python
