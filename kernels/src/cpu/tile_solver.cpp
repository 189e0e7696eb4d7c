// All the time steps of one tile of paths, which stays in one core's cache throughout.
#include "cpu/tile_solver.hpp"

#include <utility>

#include "cpu/flush_denormals.hpp"
#include "cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile_solver.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>

#include "cpu/tile_field-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {
namespace {

template <class Number>
class TileSolver {
 public:
  TileSolver(const TileProgram& program, const Tile& tile, bool for_backward)
      : program_(program),
        tile_(tile),
        width_(padded(program.state)),
        memory_(tile.rows, kPlanes<Number>),
        state_(memory_.values(program.state, 1)),
        carry_(memory_.values(program.state)),
        probe_(memory_.values(program.state, 2 + program.conditions)),
        drift_term_(memory_.values(program.state)),
        noise_terms_{memory_.values(program.state), memory_.values(program.state)},
        drift_(*program.drift, memory_, probe_, for_backward),
        diffusion_(*program.diffusion, memory_, probe_, for_backward) {
    if (program.readout != nullptr) readout_ = memory_.values(program.readout->last().front().columns());
  }

  // For another tile, no taller, of the same networks. Only without tangents, whose planes lie by the first height.
  void reuse(const TileProgram& program, const Tile& tile) {
    program_ = program;
    tile_ = tile;
    drift_.set_rows(tile.rows);
    diffusion_.set_rows(tile.rows);
  }

  void forward() {
    const TileMatrix state = state_;
    const TileMatrix carry = carry_;
    const auto for_each_register = [&](const auto& copy) {
      float* rows = tile_.registers;
      for (const TileMatrix& matrix : {state, carry, probe_}) copy(std::exchange(rows, rows + program_.state), matrix);
    };
    read_condition();
    if (tile_.registers != nullptr) {
      for_each_register([&](const float* rows, const TileMatrix& to) {
        copy_rows(tile_.rows, program_.state, to.values, to.stride, rows, 3 * program_.state);
      });
    } else {
      read_start(state, 0);
      read_start(probe_, probe_offset());
    }
    if (program_.outputs_start) write_output(state, 0);

    for (Index index = 0; index < std::ssize(program_.schedule); ++index) {
      const Evaluation<float>& evaluation = program_.schedule[index];
      if (tile_.checkpoints != nullptr) copy_vectors(checkpoint(index), width_, probe_.top, probe_.stride);
      set_time(evaluation.time);

      if (evaluation.update_count == 1) {
        TileField<Number>::forward(drift_, drift_contraction(), diffusion_,
                                   std::array{noise_contraction(evaluation, 0)});
      } else {
        TileField<Number>::forward(drift_, drift_contraction(), diffusion_,
                                   std::array{noise_contraction(evaluation, 0), noise_contraction(evaluation, 1)});
      }
      for (int k = 0; k < evaluation.update_count; ++k) {
        advance(evaluation.updates[k], noise_terms_[k], state, carry);
        if (evaluation.updates[k].output >= 0) write_output(state, evaluation.updates[k].output);
      }
    }
    if (program_.carries_probe) write_output(probe_, program_.points - 1);
    if (tile_.registers != nullptr) {
      for_each_register([&](float* rows, const TileMatrix& from) {
        copy_rows(tile_.rows, program_.state, rows, 3 * program_.state, from.values, from.stride);
      });
    }
    if (tile_.last_state != nullptr) {
      write_states(tile_.last_state, state);
      write_states(tile_.last_probe, probe_);
    }
  }

  void backward() {
    read_condition();
    const TileMatrix state = memory_.cotangents(program_.state);
    const TileMatrix probe = memory_.cotangents(program_.state);
    if (program_.carries_probe) add_output_cotangent(probe, program_.points - 1);
    for (Index index = std::ssize(program_.schedule); index-- > 0;) {
      const Evaluation<float>& evaluation = program_.schedule[index];
      for (int k = evaluation.update_count; k-- > 0;) {
        if (evaluation.updates[k].output >= 0) add_output_cotangent(state, evaluation.updates[k].output);
        retreat(evaluation.updates[k], k + 1 < evaluation.update_count, noise_terms_[k], state, probe);
      }
      copy_vectors(probe_.top, probe_.stride, checkpoint(index), width_);
      if (index > 0) prefetch(checkpoint(index - 1), 1, 0, memory_.stacked_rows() * width_);
      set_time(evaluation.time);
      drift_.backward(drift_contraction(), probe, tile_.drift_gradient);
      if (evaluation.update_count == 1) {
        diffusion_.backward(std::array{noise_contraction(evaluation, 0)}, probe, tile_.diffusion_gradient);
      } else {
        diffusion_.backward(std::array{noise_contraction(evaluation, 0), noise_contraction(evaluation, 1)}, probe,
                            tile_.diffusion_gradient);
      }
    }
    if (program_.outputs_start) add_output_cotangent(state, 0);
    if (program_.carries_probe) {
      write_states(tile_.start_gradient + program_.state, probe);
    } else {
      for (Index i = 0; i < memory_.stacked_rows() * width_; ++i) state.top[i] += probe.top[i];
    }
    write_states(tile_.start_gradient, state);
  }

 private:
  static constexpr bool kDual = kPlanes<Number> == 2;

  static const float* reported_rows(const TileMatrix& matrix) { return matrix.values + (kDual ? matrix.plane : 0); }
  float* checkpoint(Index index) const { return tile_.checkpoints + index * memory_.stacked_rows() * width_; }

  // The drift is a field with one channel whose increment is 1; an update's coefficients supply the step's length.
  std::array<Contraction, 1> drift_contraction() const {
    static constexpr float kOne = 1;
    return {{{drift_term_, &kOne, nullptr, nullptr, 0}}};
  }

  Contraction noise_contraction(const Evaluation<float>& evaluation, int k) const {
    const Index at = evaluation.updates[k].step * program_.channels;
    return {noise_terms_[k], tile_.increments + at,
            tile_.increment_tangents != nullptr ? tile_.increment_tangents + at : nullptr,
            tile_.increment_gradient != nullptr ? tile_.increment_gradient + at : nullptr,
            program_.steps * program_.channels};
  }

  void read_condition() const {
    copy_rows(tile_.rows, program_.conditions, probe_.values - program_.conditions, probe_.stride, tile_.condition,
              program_.conditions);
  }

  void set_time(float time) {
    for (Index row = 0; row < tile_.rows; ++row) probe_.row(row)[-1 - program_.conditions] = time;
  }

  void copy_vectors(float* to, Index to_stride, const float* from, Index from_stride) const {
    for (Index row = 0, rows = memory_.stacked_rows(), width = width_; row < rows; ++row) {
      for (Index i = 0; i < width; i += kLanes) store(to + row * to_stride + i, load(from + row * from_stride + i));
    }
  }

  // A tile walks a stream for each of its paths, and a checkpoint's in reverse: more than the hardware follows.
  static void prefetch(const float* first, Index rows, Index stride, Index columns) {
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < columns; i += kPadding) hwy::Prefetch(first + row * stride + i);
    }
  }

  // Where the probe lies in a row of the start.
  Index probe_offset() const { return program_.carries_probe ? program_.state : 0; }

  void read_start(const TileMatrix& to, Index offset) const {
    const Index stride = program_.state + probe_offset();
    copy_rows(tile_.rows, program_.state, to.values, to.stride, tile_.start + offset, stride);
    if constexpr (kDual)
      copy_rows(tile_.rows, program_.state, to.values + to.plane, to.stride, tile_.start_tangent + offset, stride);
  }

  void write_states(float* to, const TileMatrix& from) const {
    copy_rows(tile_.rows, program_.state, to, program_.state + probe_offset(), reported_rows(from), from.stride);
  }

  void write_output(TileMatrix source, Index point) {
    Index size = program_.state;
    if (program_.readout != nullptr) {
      const Dense& dense = program_.readout->last().front();
      apply_dense(*program_.readout, dense, tile_.rows, source, readout_);
      source = readout_;
      size = dense.source.outputs;
    }
    copy_rows(tile_.rows, size, tile_.outputs + point * size, program_.points * size, reported_rows(source),
              source.stride);
    if (program_.readout == nullptr && point + 1 < program_.points)
      prefetch(tile_.outputs + (point + 1) * size, tile_.rows, program_.points * size, size);
  }

  void add_output_cotangent(const TileMatrix& state, Index point) {
    const Index size = program_.state;
    for (Index row = 0; row < tile_.rows; ++row) {
      const float* from = tile_.cotangent + (row * program_.points + point) * size;
      float* to = state.row(row);
      for (Index i = 0; i < size; ++i) to[i] += from[i];
    }
    if (point > 0) prefetch(tile_.cotangent + (point - 1) * size, tile_.rows, program_.points * size, size);
  }

  HWY_NOINLINE void advance(Update<float> update, TileMatrix noise, TileMatrix state, TileMatrix carry) {
    const TileMatrix drift = drift_term_;
    const TileMatrix probe = probe_;
    for (Index row = 0, rows = tile_.rows, width = width_; row < rows; ++row) {
      for (Index column = 0; column < width; column += kLanes) {
        auto x = get<Number>(state, row, column);
        auto lost = get<Number>(carry, row, column);
        auto z = get<Number>(probe, row, column);
        apply_update(update, get<Number>(drift, row, column), get<Number>(noise, row, column), x, lost, z);
        put(state, row, column, x);
        put(carry, row, column, lost);
        put(probe, row, column, z);
      }
    }
  }

  HWY_NOINLINE void retreat(Update<float> update, bool add_to_drift, TileMatrix noise, TileMatrix state,
                            TileMatrix probe) {
    const TileMatrix drift = drift_term_;
    for (Index row = 0, rows = tile_.rows, width = width_; row < rows; ++row) {
      for (Index column = 0; column < width; column += kLanes) {
        auto f = add_to_drift ? get<Number>(drift, row, column) : constant<Number>(0.0F);
        auto x = get<Number>(state, row, column);
        auto z = get<Number>(probe, row, column);
        put(noise, row, column, reverse_update(update, f, x, z));
        put(drift, row, column, f);
        put(state, row, column, x);
        put(probe, row, column, z);
      }
    }
  }

  TileProgram program_;
  Tile tile_;
  Index width_;
  TileMemory memory_;
  TileMatrix state_;
  TileMatrix carry_;
  TileMatrix probe_;  ///< With [1, time, condition] to its left, it is the input of both fields.
  TileMatrix drift_term_;
  std::array<TileMatrix, 2> noise_terms_;
  TileMatrix readout_{};
  TileField<Number> drift_;
  TileField<Number> diffusion_;
};

class Runner final : public ForwardRunner {
 public:
  Runner(const TileProgram& program, Index rows) : solver_(program, {.rows = rows}, false) {}

  void run(const TileProgram& program, const Tile& tile) override {
    solver_.reuse(program, tile);
    solver_.forward();
  }

 private:
  TileSolver<Real> solver_;
};

}  // namespace

std::unique_ptr<ForwardRunner> make_runner(const TileProgram& program, Index rows) {
  return std::make_unique<Runner>(program, rows);
}

void run_pass(Pass pass, const TileProgram& program, const Tile& tile) {
  if (pass == Pass::kForward) return TileSolver<Real>(program, tile, false).forward();
  if (pass == Pass::kBackward) return TileSolver<Real>(program, tile, true).backward();
  TileSolver<Dual> solver(program, tile, true);
  solver.forward();
  solver.backward();
}

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusde::cpu {

HWY_EXPORT(make_runner);
HWY_EXPORT(run_pass);

std::unique_ptr<ForwardRunner> make_forward_runner(const TileProgram& program, Index rows) {
  return HWY_DYNAMIC_DISPATCH(make_runner)(program, rows);
}

void run_tile(Pass pass, const TileProgram& program, const Tile& tile) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(run_pass)(pass, program, tile);
}

}  // namespace fusde::cpu
#endif
