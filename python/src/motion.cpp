#include "motion.hpp"

#include <fusde/autodiff/ops.hpp>

#include "arrays.hpp"
#include "torch_threads.hpp"

namespace fusde::python {
namespace {

constexpr std::array<std::string_view, 4> kAreaChoices{"none", "space-time", "davie", "foster"};

void make_motion(SharedMotion* self, double first, double last, Index channels, Seed seed, std::optional<double> step,
                 double tolerance, Index cache_size, std::string_view area) {
  std::vector<double> times{first};
  if (step) {
    require(*step > 0, "dt must be positive, not ", *step);
    // As torchsde steps: by dt, and then by what is left. A grid past the limit is as good as none.
    const double count = std::ceil((last - first) / *step - 1e-6);
    for (Index i = 1; count <= kMaxSteps && i < static_cast<Index>(count); ++i)
      times.push_back(first + static_cast<double>(i) * *step);
  }
  times.push_back(last);
  new (self) SharedMotion{{TimeGrid(std::move(times)),
                           channels,
                           seed,
                           {.levy_area = parse_name<LevyArea>("levy_area_approximation", kAreaChoices, area),
                            .tolerance = tolerance,
                            .cache_size = cache_size}}};
}

DevicePtr device_of(std::optional<Stream> stream) { return stream ? gpu_on(*stream) : named_device("cpu"); }

enum class TimeArea { kH, kU };

// W, then torchsde's U or else H with its axis of steps, and A. They are copies, since the caller may write to them.
template <TimeArea kForm>
nb::tuple query_motion(SharedMotion& motion, double from, double to, Index paths, bool wide,
                       std::optional<Stream> stream, bool with_h, bool with_area) {
  const DevicePtr device = device_of(stream);
  const std::lock_guard lock(*motion.mutex);
  const auto [w, h, area] =
      motion.interval.query(from, to, {0, paths}, device, wide ? DType::kFloat64 : DType::kFloat32);
  const Shape shape = kForm == TimeArea::kU ? Shape{paths, motion.interval.channels()} : w.shape();
  Tensor time_area;
  if (with_h && h.defined())
    time_area =
        (kForm == TimeArea::kU ? combine(to - from, h, (to - from) / 2, w).value() : clone(h.value())).view(shape);
  return nb::make_tuple(capsule_of(clone(w.value()).view(shape)), capsule_of(time_area),
                        capsule_of(with_area && area.defined() ? clone(area.value()) : Tensor()));
}

// W, H and A of every step. An area comes with H, which it is made from.
nb::tuple draw_motion_steps(SharedMotion& motion, const std::vector<double>& times, Index paths, bool wide,
                            std::optional<Stream> stream, bool with_h, bool with_area) {
  const DevicePtr device = device_of(stream);
  Increments drawn;
  {
    const ReleasedGil released;
    std::unique_lock lock(*motion.mutex);
    BrownianPlan plan = motion.interval.plan_between(times);
    lock.unlock();
    if (!with_area) plan.levy_area = std::min(plan.levy_area, with_h ? LevyArea::kSpaceTime : LevyArea::kNone);
    drawn = plan.draw({0, paths}, device, wide ? DType::kFloat64 : DType::kFloat32);
  }
  return nb::make_tuple(capsule_of(drawn.w.value()), capsule_of(drawn.h.value()), capsule_of(drawn.area.value()));
}

}  // namespace

void bind_motion(nb::module_& module) {
  module.def("motion_on", [](std::vector<double> steps, Index channels, Seed seed, std::string_view area) {
    return SharedMotion{
        {TimeGrid(std::move(steps)), channels, seed, {parse_name<LevyArea>("area", kAreaChoices, area)}}};
  });
  nb::class_<SharedMotion>(module, "Motion", "For fusde.torch.")
      .def("__init__", make_motion, "first"_a, "last"_a, "channels"_a, "seed"_a, "step"_a.none(), "tolerance"_a,
           "cache_size"_a, "area"_a)
      .def("query", query_motion<TimeArea::kU>, "begin"_a, "end"_a, "paths"_a, "wide"_a, "stream"_a.none(), "with_u"_a,
           "with_area"_a)
      .def("step", query_motion<TimeArea::kH>, "begin"_a, "end"_a, "paths"_a, "wide"_a, "stream"_a.none(), "with_h"_a,
           "with_area"_a)
      .def("steps", draw_motion_steps, "times"_a, "paths"_a, "wide"_a, "stream"_a.none(), "with_h"_a, "with_area"_a)
      .def("grid", [](const SharedMotion& self) { return self.interval.grid().times(); })
      .def("placed", [](const SharedMotion& self, double time) { return self.interval.placed(time); })
      .def("splits",
           [](const SharedMotion& self) {
             const ThreadPool::Loan threads = torch_threads();
             const std::lock_guard lock(*self.mutex);
             return self.interval.splits();
           })
      .def("restore", [](SharedMotion& self, const std::vector<double>& splits) {
        const std::lock_guard lock(*self.mutex);
        self.interval.restore(splits);
      });
}

}  // namespace fusde::python
