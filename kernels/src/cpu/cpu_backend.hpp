#pragma once

#include <fusde/core/thread_pool.hpp>
#include <fusde/kernels/backend.hpp>

namespace fusde::cpu {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads);

  std::string name() const override { return "cpu"; }
  std::string description() const override;
  void upload(void* to, std::span<const std::byte> from) override;
  void download(std::span<std::byte> to, const void* from) override;
  void synchronize() override {}

  void map(Map map, const Tensor& out, const Tensor& a, const Tensor& b) override;
  void copy(Extents extents, const Tensor& out, Strides to, const Tensor& in, Strides from) override;
  void sum(Extents extents, const Tensor& out, const Tensor& in) override;
  void take(Extents extents, std::span<const Index> indices, const Tensor& out, const Tensor& in) override;
  void scatter_add(Extents extents, std::span<const Index> indices, const Tensor& out, const Tensor& in) override;
  void count_below(const Tensor& out, const Tensor& in, const Tensor& table) override;
  void interpolate(std::span<const double> x, std::span<const double> y, bool slopes, const Tensor& out,
                   const Tensor& in) override;
  void matmul(Product product, ProductSizes sizes, const Tensor& out, const Tensor& a, const Tensor& b) override;
  void draw(const NoisePlan& plan, std::uint64_t first_path, const Tensor& out) override;
  void draw_choices(Seed seed, std::uint64_t first_path, std::span<const double> bounds, const Tensor& out) override;
  void add_jumps(const Tensor& laws, std::span<const double> lengths, const Tensor& in, const Tensor& out,
                 const Tensor& slopes) override;
  void descend(Descent descent, const DescentState& state, const Tensor& parameters, const Tensor& gradient) override;

  void signature(int depth, const Tensor& out, const Tensor& increments) override;
  void signature_backward(int depth, const Tensor& gradient, const Tensor& increments, const Tensor& signature,
                          const Tensor& cotangent) override;

  void run(const UserKernel& kernel) override;

  void scan(const Scan& scan, const Itinerary& itinerary, std::span<const Tensor> tensors) override;

 private:
  /// Calls `body(first, end)` on ranges of items, each with enough work to be worth a task.
  void for_ranges(Index items, Index work_per_item, const std::function<void(Index, Index)>& body);

  ThreadPool threads_;
};

}  // namespace fusde::cpu
