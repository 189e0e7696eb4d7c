// Path signatures, included after formulas.inc by a back end that also has `load` and `store` for Real. Paths lie along
// the lanes. A word's coefficient depends only on those of its own prefixes, so each of the longest words is a small
// recurrence that stays in registers for the whole path and shares nothing with the others.

template <int kDepth>
class SignatureWord {
 public:
  FUSDE_FORMULA SignatureWord(const SignatureJob& job, Index word, Index path) : job_(job), path_(path) {
    Index level_start = 0;
    Index level_size = job.channels;
    Index suffixes = job.words / job.channels;
    for (int k = 0; k < kDepth; ++k) {
      letters_[k] = word / suffixes % job.channels;
      rows_[k] = level_start + word / suffixes;
      owns_[k] = word % suffixes == 0;
      level_start += level_size;
      level_size *= job.channels;
      suffixes /= job.channels;
    }
  }

  FUSDE_FORMULA void forward() const {
    Levels prefixes = zeros();
    for (Index step = 0; step < job_.steps; ++step) extend(prefixes, increments(step, 1.0F));
    for (int k = 0; k < kDepth; ++k) {
      if (owns_[k]) store(job_.signature + rows_[k] * job_.paths + path_, prefixes[k]);
    }
  }

  /// Earlier prefixes are recovered by running each step backwards, so nothing is stored.
  FUSDE_FORMULA void backward(float* gradient) const {
    Levels prefixes = zeros();
    Levels cotangents = zeros();
    for (int k = 0; k < kDepth; ++k) {
      prefixes[k] = load(job_.signature + rows_[k] * job_.paths + path_);
      if (owns_[k]) cotangents[k] = load(job_.cotangent + rows_[k] * job_.paths + path_);
    }
    for (Index step = job_.steps; step-- > 0;) {
      extend(prefixes, increments(step, -1.0F));
      const Levels changes = pull_back(prefixes, increments(step, 1.0F), cotangents);
      for (int k = 0; k < kDepth; ++k) store(gradient + at(step, k), load(gradient + at(step, k)) + changes[k]);
    }
  }

 private:
  using Levels = std::array<Real, kDepth>;

  static FUSDE_FORMULA Levels zeros() {
    Levels levels;
    for (Real& level : levels) level = 0.0F;
    return levels;
  }

  FUSDE_FORMULA Index at(Index step, int k) const { return (step * job_.channels + letters_[k]) * job_.paths + path_; }

  FUSDE_FORMULA Levels increments(Index step, float sign) const {
    Levels result;
    for (int k = 0; k < kDepth; ++k) result[k] = sign * load(job_.increments + at(step, k));
    return result;
  }

  static FUSDE_FORMULA float share(int top, int k) { return 1.0F / static_cast<float>(top + 1 - k); }

  // Chen's identity with one straight segment, by Horner's rule.
  static FUSDE_FORMULA void extend(Levels& prefixes, const Levels& step) {
    for (int top = kDepth - 1; top >= 0; --top) {
      Real sum = 1.0F;
      for (int k = 0; k <= top; ++k) sum = mul_add(sum, share(top, k) * step[k], prefixes[k]);
      prefixes[top] = sum;
    }
  }

  // The transpose of `extend`. Returns the step's cotangents.
  static FUSDE_FORMULA Levels pull_back(const Levels& prefixes, const Levels& step, Levels& cotangents) {
    Levels changes = zeros();
    for (int top = 0; top < kDepth; ++top) {
      Levels sums = zeros();
      sums[0] = 1.0F;
      for (int k = 0; k < top; ++k) sums[k + 1] = mul_add(sums[k], share(top, k) * step[k], prefixes[k]);
      Real carried = cotangents[top];
      for (int k = top; k >= 0; --k) {
        carried = share(top, k) * carried;
        changes[k] = mul_add(carried, sums[k], changes[k]);
        carried = carried * step[k];
        if (k > 0) cotangents[k - 1] = cotangents[k - 1] + carried;
      }
    }
    return changes;
  }

  const SignatureJob& job_;
  Index path_;
  std::array<Index, kDepth> letters_;
  std::array<Index, kDepth> rows_;  ///< Of each prefix, in the signature.
  std::array<bool, kDepth> owns_;   ///< Many words share a prefix; the first of them answers for it.
};

template <int kDepth = 1>
FUSDE_FORMULA void run_signature_chunk(int depth, const SignatureJob& job, Index chunk, Index path) {
  if constexpr (kDepth < kMaxSignatureDepth) {
    if (depth > kDepth) return run_signature_chunk<kDepth + 1>(depth, job, chunk, path);
  }
  for (Index word = job.words * chunk / job.chunks; word < job.words * (chunk + 1) / job.chunks; ++word) {
    const SignatureWord<kDepth> recurrence(job, word, path);
    if (job.cotangent == nullptr) {
      recurrence.forward();
    } else {
      recurrence.backward(job.gradients + chunk * job.steps * job.channels * job.paths);
    }
  }
}
