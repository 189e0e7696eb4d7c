// Fuses a small equation that is written once, as a template. It runs a path on each SIMD lane or, if the file that
// calls `closed_form` is compiled as CUDA, on each GPU thread. docs/extending.md has an example.
#pragma once

#include <algorithm>
#include <memory>
#include <type_traits>

#include <fusde/core/error.hpp>
#include <fusde/sde/closed_form_numbers.hpp>
#include <fusde/sde/equation.hpp>

namespace fusde::closed {

template <class Form>
inline constexpr int kDiffusionSize = Form::kNoise == Noise::kDiagonal ? Form::kState : Form::kState* Form::kChannels;

/// The algebra that Stepper needs, for the paths from `first` on, one in each lane of Real. Gradients are carried
/// forward as the slopes of a Jet, so they need no memory for the steps.
template <class Form, class Real, bool kGradients>
class PathKernel {
 public:
  static constexpr int kState = Form::kState;
  static constexpr int kChannels = Form::kChannels;
  static constexpr int kSlopes = kState + Form::kParameters;
  using Scalar = float;
  using Number = std::conditional_t<kGradients, Jet<Real, kSlopes>, Real>;
  using Vector = Small<Number, kState>;
  using Matrix = std::array<Number, kDiffusionSize<Form>>;
  using Driver = Small<Real, kChannels>;

  FUSDE_PORTABLE PathKernel(const ClosedFormJob& job, Index first) : job_(job), first_(first) {
    for (int i = 0; i < Form::kParameters; ++i) parameters_[i] = input(job.parameters[i], kState + i);
  }

  FUSDE_PORTABLE void run() const {
    const Vector start = Vector::each([&](int i) { return input(gather(job_.start + i, kState), i); });
    Stepper stepper(*this, job_.solver, job_.traits, start);
    stepper.begin();
    std::array<Real, kSlopes> gradient{};
    const auto output = [&](Index point) {
      for (int i = 0; i < kState; ++i) {
        if constexpr (kGradients) {
          const Real cotangent = gather(job_.cotangent + point * kState + i, job_.points * kState);
          for (int k = 0; k < kSlopes; ++k) gradient[k] = gradient[k] + cotangent * stepper.state.at[i].slopes[k];
        } else {
          scatter(job_.outputs + point * kState + i, job_.points * kState, stepper.state.at[i]);
        }
      }
    };
    if (job_.outputs_start) output(0);
    for (int step = 0; step < job_.steps; ++step) {
      stepper.advance(step);
      if (job_.schedule[step].output >= 0) output(job_.schedule[step].output);
    }
    if constexpr (kGradients) {
      for (int k = 0; k < kSlopes; ++k) scatter(job_.gradients + k, kSlopes, gradient[k]);
    } else if (job_.ends != nullptr) {
      for (int i = 0; i < kState; ++i) {
        scatter(job_.ends + i, 2 * kState, stepper.probe.at[i]);
        scatter(job_.ends + kState + i, 2 * kState, stepper.travel.at[i]);
      }
    }
  }

  FUSDE_PORTABLE Vector drift(float t, const Vector& x) const { return {Form::drift(Number(t), x.at, parameters_)}; }
  FUSDE_PORTABLE Matrix diffusion(float t, const Vector& x) const {
    return Form::diffusion(Number(t), x.at, parameters_);
  }

  FUSDE_PORTABLE Vector along(float t, const Vector& x, const Matrix& /*g*/, const Vector& direction,
                              const Driver& z) const {
    using Moving = Jet<Number, 1>;
    std::array<Moving, kState> state;
    std::array<Moving, Form::kParameters> parameters;
    for (int i = 0; i < kState; ++i) {
      state[i].value = x.at[i];
      state[i].slopes[0] = direction.at[i];
    }
    for (int i = 0; i < Form::kParameters; ++i) parameters[i].value = parameters_[i];
    const std::array<Moving, kDiffusionSize<Form>> moved = Form::diffusion(Moving(t), state, parameters);
    return apply(Small<Number, kDiffusionSize<Form>>::each([&](int i) { return moved[i].slopes[0]; }).at, z);
  }

  // A diagonal Jacobian is its own transpose.
  FUSDE_PORTABLE Vector against(float t, const Vector& x, const Matrix& g, const Vector& weights) const {
    return along(t, x, g, weights, ones());
  }

  FUSDE_PORTABLE Vector apply(const Matrix& g, const Driver& z) const {
    return Vector::each([&](int i) {
      if (Form::kNoise == Noise::kDiagonal) return times(g[i], z.at[i % kChannels]);
      Number sum = times(g[i * kDiffusionSize<Form> / kState], z.at[0]);
      for (int c = 1; c < kDiffusionSize<Form> / kState; ++c) sum = sum + times(g[i * kChannels + c], z.at[c]);
      return sum;
    });
  }

  FUSDE_PORTABLE Driver increment(Index step) const { return driver(job_.w + step * kChannels, 1); }
  FUSDE_PORTABLE Driver space_time_area(Index step) const { return driver(job_.h + step * kChannels, 1); }
  FUSDE_PORTABLE Driver area_column(Index step, int channel) const {
    return driver(job_.area + step * kChannels * kChannels + channel, kChannels);
  }
  FUSDE_PORTABLE Driver ones() const {
    return Driver::each([](int) { return 1.0F; });
  }
  FUSDE_PORTABLE Driver unit(int channel) const {
    return Driver::each([&](int c) { return c == channel ? 1.0F : 0.0F; });
  }
  FUSDE_PORTABLE Vector add(const Vector& x, float weight, const Vector& y) const {
    return weight == 0 ? x : x + weight * y;
  }

  FUSDE_PORTABLE Vector constant(Vector x) const {
    if constexpr (kGradients) {
      for (Number& number : x.at) number.slopes = {};
    }
    return x;
  }

  FUSDE_PORTABLE Vector lost(const Vector& x, const Vector& y) const {
    return constant(y) - ((constant(x) + constant(y)) - constant(x));
  }

  FUSDE_PORTABLE Vector zero() const { return {}; }
  FUSDE_PORTABLE float length(int step) const { return job_.schedule[step].length; }
  FUSDE_PORTABLE float time(int step, double fraction) const {
    return job_.schedule[step].time + static_cast<float>(fraction) * length(step) * job_.clock_rate;
  }
  FUSDE_PORTABLE int channels() const { return kChannels; }
  FUSDE_PORTABLE Noise noise() const { return Form::kNoise; }
  FUSDE_PORTABLE Calculus calculus() const { return Form::kCalculus; }

 private:
  FUSDE_PORTABLE static Number input(const Real& value, [[maybe_unused]] int slope) {
    if constexpr (kGradients) {
      Number number;
      number.value = value;
      number.slopes[slope] = 1.0F;
      return number;
    } else {
      return value;
    }
  }

  FUSDE_PORTABLE static Number times(const Number& x, const Real& factor) {
    if constexpr (kGradients) {
      return x.chain(x.value * factor, factor);
    } else {
      return x * factor;
    }
  }

  FUSDE_PORTABLE Driver driver(const float* first_channel, Index channel_stride) const {
    return Driver::each(
        [&](int c) { return gather(first_channel + c * channel_stride, job_.steps * kChannels * channel_stride); });
  }

  // Lanes past the last path repeat it, and are not written.
  FUSDE_PORTABLE Real gather(const float* from, Index path_stride) const {
    Real result = 0.0F;
    for (int i = 0; i < kLaneCount<Real>; ++i)
      lane(result, i) = from[std::min(first_ + i, job_.paths - 1) * path_stride];
    return result;
  }

  FUSDE_PORTABLE void scatter(float* to, Index path_stride, Real values) const {
    for (int i = 0; i < kLaneCount<Real> && first_ + i < job_.paths; ++i)
      to[(first_ + i) * path_stride] = lane(values, i);
  }

  const ClosedFormJob& job_;
  Index first_;
  std::array<Number, Form::kParameters> parameters_;
};

template <class Form, class Real>
FUSDE_PORTABLE void run_paths(const ClosedFormJob& job, Index first) {
  if (job.cotangent == nullptr) return PathKernel<Form, Real, false>(job, first).run();
  PathKernel<Form, Real, true>(job, first).run();
}

template <class Form, class Real>
void run_on_cpu(const ClosedFormJob& job, Index first) {
  run_paths<Form, Real>(job, first);
}

#ifdef __CUDACC__

using CpuReal = float;

template <class Form>
__global__ void closed_form_kernel(const __grid_constant__ ClosedFormJob job) {
  if (const Index path = Index{blockIdx.x} * blockDim.x + threadIdx.x; path < job.paths)
    run_paths<Form, float>(job, path);
}

#else

using CpuReal = Lanes;

// Inlining everything is what compiles it for the wider vectors. Under AddressSanitizer that would take minutes.
#if defined(__x86_64__) && defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define FUSDE_HAS_WIDE_TARGETS
template <class Form, class Real>
[[gnu::target("avx512f"), gnu::flatten]] void run_with_avx512(const ClosedFormJob& job, Index first) {
  run_paths<Form, Real>(job, first);
}
#endif

#endif

template <int kCount>
std::array<Column, kCount> columns_of(const Var& values) {
  std::array<Column, kCount> columns;
  for (int i = 0; i < kCount; ++i) columns[i] = Column(slice(values, -1, i, i + 1));
  return columns;
}

/// The form's unfused twin.
template <class Form, bool kDiffusion>
Var on_tape(double time, const Var& state, const Var& parameters) {
  const auto x = columns_of<Form::kState>(state);
  const auto p = columns_of<Form::kParameters>(parameters);
  Vars results;
  const auto append = [&](const auto& columns) {
    for (const Column& column : columns) results.push_back(broadcast(column.on_tape(state), {state.shape()[0], 1}));
  };
  if constexpr (kDiffusion) {
    append(Form::diffusion(Column(time), x, p));
  } else {
    append(Form::drift(Column(time), x, p));
  }
  return concat(results, 1);
}

}  // namespace fusde::closed

namespace fusde {

/// `Form` has the constants kState, kChannels, kParameters, kNoise and kCalculus, and the static templates
/// `drift(t, x, p)` and `diffusion(t, x, p)` on std::arrays of one number type. `parameters` is [kParameters].
/// Gradients in it and in the start are fused; float64 and higher derivatives go through the tape.
template <class Form, class Real = closed::CpuReal>
Equation closed_form(const Var& parameters) {
  static_assert(Form::kNoise != Noise::kDiagonal || Form::kChannels == Form::kState);
  require(parameters.shape() == Shape{Form::kParameters}, "the equation takes ", Form::kParameters,
          " parameters, not shape ", parameters.shape());
  ClosedForm kernel{parameters, Form::kState, Form::kChannels, closed::kLaneCount<Real>, closed::run_on_cpu<Form, Real>,
                    nullptr};
#ifdef __CUDACC__
  kernel.on_gpu = [](const ClosedFormJob& job, void* stream) {
    constexpr Index kThreads = 64;
    closed::closed_form_kernel<Form>
        <<<ceil_div(job.paths, kThreads), kThreads, 0, static_cast<cudaStream_t>(stream)>>>(job);
  };
#elif defined(FUSDE_HAS_WIDE_TARGETS)
  if (__builtin_cpu_supports("avx512f")) kernel.on_cpu = closed::run_with_avx512<Form, Real>;
#endif
  return {[parameters](double t, const Var& x) { return closed::on_tape<Form, false>(t, x, parameters); },
          [parameters](double t, const Var& x) { return closed::on_tape<Form, true>(t, x, parameters); }, Form::kNoise,
          Form::kCalculus, std::make_shared<const ClosedForm>(kernel)};
}

}  // namespace fusde
