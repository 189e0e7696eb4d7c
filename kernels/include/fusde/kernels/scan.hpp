// A scan is what a fused kernel runs: for each path, a list of iterations, each of which runs one of a few programs on
// some carried numbers. A solve is a scan, and so are its derivatives.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <typeindex>

#include <fusde/core/tensor.hpp>
#include <fusde/kernels/graph.hpp>
#include <fusde/kernels/noise_plan.hpp>

namespace fusde {

/// A float32 tensor that a scan reads or writes: [paths, rows, size], without the paths unless `by_path`.
struct Port {
  enum class Role {
    kInput,
    kCotangent,   ///< An input that is zero for the paths that only fill up a tile.
    kIncrements,  ///< Drawn by the kernel; a row is a step of the job's first NoisePlan.
    kAreas,       ///< The same for the second.
    kOutput,
    kGradient,     ///< Added to.
    kCheckpoints,  ///< In the back end's own layout.
  };

  int size;
  bool by_path = false;
  Role role = Role::kInput;
  bool rows_first = false;  ///< [rows, paths, size]
};

struct Phase {
  std::vector<Ids> next;  ///< Each carried vector's new value. Empty leaves it as it is.
  Ids effects;
  int checkpoint_size = 0;
};

/// Carried vectors begin as zeros.
struct ScanProgram {
  int add_port(Port port);
  Ids carry(int size);
  /// A Place in the port, whose `uniform` is right.
  Place place(int port, int column = kAbsent, int offset = 0) const;
  Ids read(int port, int column = kAbsent) { return graph.read(place(port, column), ports[port].size); }

  Graph graph;
  std::vector<Port> ports;
  std::vector<Ids> carried;
  std::vector<Phase> phases;
  int columns = 0;
  bool backwards = false;  ///< It takes the iterations from the last to the first.
  bool samples = false;    ///< Its sums suit a lone path's latency, and GpuOptions::coarse_sampling applies.
};

/// Flags, one for each port.
using PortSet = std::vector<bool>;

/// A program, with what is compiled and derived from it on demand. Threads may share one.
class Scan {
 public:
  explicit Scan(ScanProgram program);
  Scan(const Scan&) = delete;
  Scan& operator=(const Scan&) = delete;
  ~Scan();

  const ScanProgram& program() const { return program_; }
  int ports() const { return static_cast<int>(program_.ports.size()); }

  /// What a back end compiles from the program: `make()`, called once for each type and variant.
  template <class Compiled, class Make>
  const Compiled& compiled(Ids variant, const Make& make) const {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const void>& kept = compiled_[{typeid(Compiled), std::move(variant)}];
    if (kept == nullptr) kept.reset(new Compiled(make()));
    return *static_cast<const Compiled*>(kept.get());
  }

  /// Checkpoints hold the carried numbers from which the backward pass computes an iteration again, or with
  /// `keeps_layers` all that it needs.
  struct Tracking {
    PortSet inputs;
    bool keeps_layers = false;

    auto operator<=>(const Tracking&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
  };

  /// This scan, writing checkpoints into one more port.
  const Scan& recording(const Tracking& tracking) const;
  /// With n ports here, its ports are: these, where an output holds its cotangent; their n gradients; the checkpoints.
  /// `active` has the outputs that have cotangents and the tracked inputs whose gradients are wanted.
  const Scan& adjoint(const Tracking& tracking, const PortSet& active) const;
  /// Its ports are these, of which it writes none, and their tangents. `active` has the inputs that have tangents and
  /// the outputs whose tangents are wanted.
  const Scan& tangent(const PortSet& active) const;

 private:
  template <class Make>
  const Scan& derived(std::pair<Tracking, PortSet> key, const Make& make) const;

  ScanProgram program_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::type_index, Ids>, std::shared_ptr<const void>> compiled_;
  mutable std::map<std::pair<Tracking, PortSet>, std::unique_ptr<Scan>> derived_;
};

/// What the iterations of one run do, whatever the tensors.
struct Itinerary {
  Index batch = 0;
  std::vector<int> iterations;  ///< For each: its phase, then a row for each of the program's columns.
  std::array<NoisePlan, 2> noise;
  std::uint64_t first_path = 0;

  /// The floats that each path's checkpoints take.
  Index checkpoint_size(const ScanProgram& program) const;
  /// Of the tensor for them: back ends fill up the last tile.
  Shape checkpoint_shape(const ScanProgram& program) const;
};

/// A scan prepared for the calling thread, with the bits that the CPU device gives. After construction it allocates
/// nothing and takes no lock.
class HostScan {
 public:
  /// A port's memory, as [paths, rows, size].
  struct Binding {
    const float* data = nullptr;
    Index rows = 1;
  };

  /// `weights` has a tensor, of any device, for each port that matrices lie in. They are copied.
  HostScan(std::shared_ptr<const Scan> scan, std::span<const Tensor> weights);
  HostScan(HostScan&& other) noexcept;
  HostScan& operator=(HostScan&& other) noexcept;
  ~HostScan();

  /// The scan must neither draw noise nor have gradients or checkpoints.
  void run(Index paths, std::span<const int> iterations, std::span<const Binding> ports);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// Fills `out`, [paths, steps, channels], on the calling thread, for a plan with one term a step.
void draw_on_host(std::span<const NoiseTerm> steps, std::uint64_t first_path, Index paths, Index channels, float* out);

}  // namespace fusde
