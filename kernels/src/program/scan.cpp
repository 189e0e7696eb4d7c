// The scans that are derived from a scan.
#include <fusde/kernels/scan.hpp>

#include <algorithm>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/kernels/derive.hpp>
#include <fusde/kernels/portable.hpp>

#include "program/liveness.hpp"

namespace fusde {
namespace {

// Adds a twin of each port, and lists the twins of the active inputs.
Ids add_twin_ports(ScanProgram& program, const PortSet& active) {
  Ids twins(program.ports.size(), kAbsent);
  for (std::size_t i = 0; i < twins.size(); ++i) {
    const int twin = program.add_port(program.ports[i]);
    if (active[i] && program.ports[i].role != Port::Role::kOutput) twins[i] = twin;
  }
  return twins;
}

// The adjoint's phases in the forward graph, whose nodes they still refer to. Its carried vectors follow the forward's.
ScanProgram with_adjoint(const ScanProgram& forward, const PortSet& active) {
  ScanProgram program = forward;
  const Ids gradient_ports = add_twin_ports(program, active);
  for (std::size_t i = 0; i < forward.ports.size(); ++i) {
    if (forward.ports[i].role == Port::Role::kOutput) program.ports[i].role = Port::Role::kCotangent;
    program.ports[forward.ports.size() + i].role = Port::Role::kGradient;
  }
  std::vector<Ids> adjoints;
  for (const Ids& carried : forward.carried) adjoints.push_back(program.carry(static_cast<int>(carried.size())));
  for (Phase& phase : program.phases) {
    Paired outputs;
    const auto seed = [&](const Ids& values, const Ids& cotangents) {
      outputs = {joined(std::move(outputs.values), values), joined(std::move(outputs.partners), cotangents)};
    };
    for (std::size_t i = 0; i < adjoints.size(); ++i)
      seed(phase.next[i].empty() ? forward.carried[i] : phase.next[i], adjoints[i]);
    for (const Id effect : phase.effects) {
      const Node& write = forward.graph.node_of(effect);
      if (active[write.place.port])
        seed(write.operands[0], program.graph.read(write.place, static_cast<int>(write.operands[0].size())));
    }
    const Cotangents cotangents = pull_back(program.graph, outputs, forward.carried, gradient_ports);
    phase = {std::vector<Ids>(adjoints.size()), cotangents.effects};
    phase.next.insert(phase.next.end(), cotangents.of_variables.begin(), cotangents.of_variables.end());
  }
  return program;
}

// For each phase, the forward nodes that its checkpoint holds.
std::vector<Ids> checkpointed_nodes(const ScanProgram& forward, const Scan::Tracking& tracking) {
  PortSet active = tracking.inputs;
  std::vector<bool> kept;
  for (std::size_t i = 0; i < active.size(); ++i) active[i] = active[i] || forward.ports[i].role == Port::Role::kOutput;
  for (const Node& node : forward.graph.nodes()) {
    const bool drawn = node.kind == Node::Kind::kRead && forward.ports[node.place.port].role != Port::Role::kInput;
    kept.push_back(node.kind == Node::Kind::kArgument ||
                   (tracking.keeps_layers && (drawn || node.kind > Node::Kind::kRead)));
  }
  ScanProgram adjoint = with_adjoint(forward, active);
  std::vector<Ids> lists;
  for (const Ids& roots : drop_dead_carries(adjoint, kept)) {
    const std::vector<bool> needed = adjoint.graph.needed_by(roots, kept);
    Ids& list = lists.emplace_back();
    for (int index = 0; index < std::ssize(kept); ++index) {
      if (kept[index] && needed[index]) list.push_back(index);
    }
  }
  return lists;
}

ScanProgram make_recording(ScanProgram program, const Scan::Tracking& tracking) {
  const std::vector<Ids> lists = checkpointed_nodes(program, tracking);
  const int port = program.add_port({0, true, Port::Role::kCheckpoints});
  for (std::size_t i = 0; i < lists.size(); ++i) {
    Phase& phase = program.phases[i];
    for (const int index : lists[i]) {
      const Ids values = program.graph.nodes()[index].ids();
      phase.effects.push_back(program.graph.write({port, phase.checkpoint_size}, values));
      phase.checkpoint_size += static_cast<int>(values.size());
    }
  }
  return program;
}

ScanProgram make_adjoint(const ScanProgram& forward, const ScanProgram& recording, const PortSet& active) {
  ScanProgram joint = with_adjoint(forward, active);
  ScanProgram program{.ports = joint.ports, .columns = joint.columns, .backwards = true};
  for (const Ids& carried : joint.carried) program.carry(static_cast<int>(carried.size()));
  const int port = program.add_port({0, true, Port::Role::kCheckpoints});
  const std::vector<Ids> roots = drop_dead_carries(joint);
  for (std::size_t i = 0; i < roots.size(); ++i) {
    std::vector<bool> saved(joint.graph.nodes().size());
    Ids offsets(saved.size());
    for (const Id effect : recording.phases[i].effects) {
      const Node& write = recording.graph.node_of(effect);
      if (recording.ports[write.place.port].role != Port::Role::kCheckpoints) continue;
      const int index = recording.graph.owner(write.operands[0].front());
      saved[index] = true;
      offsets[index] = write.place.offset;
    }
    const Ids translation =
        program.graph.absorb(joint.graph, joint.graph.needed_by(roots[i], saved), [&](int index, const Node& node) {
          require<std::logic_error>(
              saved[index] || node.kind != Node::Kind::kArgument || node.index >= std::ssize(forward.carried),
              "[adjoint] a checkpoint lacks a carried value");
          return saved[index] ? program.graph.read({port, offsets[index]}, node.size) : Ids();
        });
    program.phases.push_back(translated(joint.phases[i], translation));
    program.phases.back().checkpoint_size = recording.phases[i].checkpoint_size;
  }
  return program;
}

ScanProgram make_tangent(const ScanProgram& forward, const PortSet& active) {
  ScanProgram program = forward;
  program.samples = false;
  const Ids tangent_ports = add_twin_ports(program, active);
  std::vector<Paired> variables;
  for (const Ids& carried : forward.carried)
    variables.push_back({carried, program.carry(static_cast<int>(carried.size()))});
  const auto along = [&](const Ids& values) { return push_forward(program.graph, values, variables, tangent_ports); };
  for (Phase& phase : program.phases) {
    for (std::size_t i = 0; i < variables.size(); ++i) phase.next.push_back(along(phase.next[i]));
    for (const Id effect : std::exchange(phase.effects, {})) {
      const Node& write = forward.graph.node_of(effect);
      Place place = write.place;
      place.port += static_cast<int>(forward.ports.size());
      if (active[write.place.port]) phase.effects.push_back(program.graph.write(place, along(write.operands[0])));
    }
  }
  return program;
}

}  // namespace

std::vector<Ids> drop_dead_carries(ScanProgram& program, const std::vector<bool>& given) {
  std::vector<bool> live(program.carried.size());
  std::vector<Ids> roots;
  for (const Phase& phase : program.phases) roots.push_back(phase.effects);
  for (bool grew = true; std::exchange(grew, false);) {
    Ids all;
    for (const Ids& some : roots) all = joined(std::move(all), some);
    const std::vector<bool> needed = program.graph.needed_by(all, given);
    for (std::size_t i = 0; i < live.size(); ++i) {
      if (live[i] || !needed[program.graph.owner(program.carried[i].front())]) continue;
      live[i] = grew = true;
      for (std::size_t k = 0; k < roots.size(); ++k) roots[k] = joined(std::move(roots[k]), program.phases[k].next[i]);
    }
  }
  for (Phase& phase : program.phases) {
    for (std::size_t i = 0; i < live.size(); ++i) {
      if (!live[i] || phase.next[i] == program.carried[i]) phase.next[i].clear();
    }
  }
  return roots;
}

Phase translated(Phase phase, const Ids& translation) {
  for (Ids& next : phase.next) next = pick(translation, next);
  phase.effects = pick(translation, phase.effects);
  return phase;
}

int ScanProgram::add_port(Port port) {
  ports.push_back(port);
  return static_cast<int>(ports.size()) - 1;
}

Ids ScanProgram::carry(int size) {
  return carried.emplace_back(graph.argument(static_cast<int>(carried.size()), size));
}

Place ScanProgram::place(int port, int column, int offset) const {
  return {port, offset, column, column == kAbsent && !ports[port].by_path};
}

Scan::Scan(ScanProgram program) : program_(std::move(program)) {
  for (Phase& phase : program_.phases) phase.next.resize(program_.carried.size());
}

Scan::~Scan() = default;

template <class Make>
const Scan& Scan::derived(std::pair<Tracking, PortSet> key, const Make& make) const {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Scan>& scan = derived_[std::move(key)];
  if (scan == nullptr) scan = std::make_unique<Scan>(make());
  return *scan;
}

const Scan& Scan::recording(const Tracking& tracking) const {
  return derived({tracking, {}}, [&] { return make_recording(program_, tracking); });
}

const Scan& Scan::adjoint(const Tracking& tracking, const PortSet& active) const {
  const Scan& recorded = recording(tracking);
  return derived({tracking, active}, [&] { return make_adjoint(program_, recorded.program_, active); });
}

const Scan& Scan::tangent(const PortSet& active) const {
  return derived({{}, active}, [&] { return make_tangent(program_, active); });
}

Index Itinerary::checkpoint_size(const ScanProgram& program) const {
  Index size = 0;
  for (std::size_t at = 0; at < iterations.size(); at += 1 + program.columns)
    size += program.phases[iterations[at]].checkpoint_size;
  return size;
}

Shape Itinerary::checkpoint_shape(const ScanProgram& program) const {
  constexpr Index kGroup = 16;
  return {ceil_div(batch, kGroup) * kGroup, checkpoint_size(program)};
}

}  // namespace fusde
