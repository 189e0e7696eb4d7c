// Moves numbers between a tile's rows and the ports. Compiled once for each Highway target.
#if defined(FUSDE_CPU_TRANSFERS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSDE_CPU_TRANSFERS_INL
#undef FUSDE_CPU_TRANSFERS_INL
#else
#define FUSDE_CPU_TRANSFERS_INL
#endif

#include <algorithm>

#include <hwy/cache_control.h>

#include "cpu/interpreter.hpp"
#include "cpu/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {

struct Transfer {
  float* port;  ///< The first number of the tile's first path.
  Index stride;
  Index ahead;  ///< From this iteration's numbers to, most likely, the next one's.
  float* memory;
  const int* rows;  ///< Of a store; a load's are consecutive from `memory`.
  int size;
  int paths;
  int width;
};

// A tile walks a stream for each of its paths: more than the hardware follows.
HWY_INLINE void prefetch_next(const Transfer& job) {
  if (job.stride == job.size || job.ahead == 0) return;
  for (int path = 0; path < job.paths; ++path) {
    for (int i = 0; i < job.size; i += kChunk) hwy::Prefetch(job.port + path * job.stride + job.ahead + i);
  }
}

HWY_NOINLINE inline void load_rows(const Transfer& given, bool zero_rest) {
  const Transfer job = given;
  const int whole = job.size / kLanes * kLanes;
  const auto source = [&](int path) { return job.port + std::min(path, job.paths - 1) * job.stride; };
  for (int path = 0; path < job.width; path += kLanes) {
    for (int first = 0; first < whole; first += kLanes) {
      transpose([&](int i) FUSDE_VECTOR_LAMBDA { return load(source(path + i) + first); },
                [&](int i, Real row) FUSDE_VECTOR_LAMBDA { store(job.memory + (first + i) * job.width + path, row); });
    }
  }
  for (int i = whole; i < job.size; ++i) {
    for (int path = 0; path < job.width; ++path) job.memory[i * job.width + path] = source(path)[i];
  }
  for (int i = 0; zero_rest && job.paths < job.width && i < job.size; ++i)
    std::fill(job.memory + i * job.width + job.paths, job.memory + (i + 1) * job.width, 0.0F);
  prefetch_next(job);
}

template <bool kAdds>
HWY_NOINLINE void store_rows(const Transfer& given) {
  const Transfer job = given;
  const int whole = job.size / kLanes * kLanes;
  for (int path = 0; path < job.paths; path += kLanes) {
    for (int first = 0; first < whole; first += kLanes) {
      transpose([&](int i) FUSDE_VECTOR_LAMBDA { return load(job.memory + job.rows[first + i] + path); },
                [&](int i, Real values) FUSDE_VECTOR_LAMBDA {
                  if (path + i >= job.paths) return;
                  float* to = job.port + (path + i) * job.stride + first;
                  store(to, kAdds ? load(to) + values : values);
                });
    }
  }
  for (int i = whole; i < job.size; ++i) {
    const float* row = job.memory + job.rows[i];
    float* to = job.port + i;
    for (int path = 0; path < job.paths; ++path, to += job.stride) *to = kAdds ? *to + row[path] : row[path];
  }
  prefetch_next(job);
}

HWY_INLINE void load_shared(const Transfer& job) {
  for (int i = 0; i < job.size; ++i) {
    const Real value = job.port[i];
    for (int path = 0; path < job.width; path += kLanes) store(job.memory + i * job.width + path, value);
  }
}

HWY_INLINE void add_shared(const Transfer& job) {
  for (int i = 0; i < job.size; ++i) {
    Real sum = 0.0F;
    for (int path = 0; path < job.width; path += kLanes) sum = sum + load(job.memory + job.rows[i] + path);
    job.port[i] += lane_sum(sum);
  }
}

// Checkpoints are [groups of kChunk paths, numbers, kChunk], whatever the tile's width.
template <bool kSaves>
HWY_NOINLINE void move_checkpoint(const Transfer& given) {
  const Transfer job = given;
  for (int path = 0; path < (kSaves ? job.paths : job.width); path += kChunk) {
    float* kept = job.port + std::min(path, (job.paths - 1) / kChunk * kChunk) * job.stride;
    for (int i = 0; i < job.size; ++i, kept += kChunk) {
      float* row = job.memory + (kSaves ? job.rows[i] : i * job.width) + path;
      for (int lane = 0; lane < kChunk; lane += kLanes)
        store((kSaves ? kept : row) + lane, load((kSaves ? row : kept) + lane));
    }
  }
}

/// For a lone path. Whole vectors where it can, so that later loads of them need not wait.
HWY_INLINE void copy_floats(float* to, const float* from, int size) {
  int i = 0;
  for (; i + kLanes <= size; i += kLanes) store(to + i, load(from + i));
  if (i == size) return;
#if HWY_MEM_OPS_MIGHT_FAULT
  std::copy(from + i, from + size, to + i);
#else
  const auto tail = hn::FirstN(Floats(), size - i);
  hn::BlendedStore(hn::MaskedLoad(tail, Floats(), from + i), tail, Floats(), to + i);
#endif
}

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
