#pragma once

#include <algorithm>
#include <map>

namespace fusde {

/// Gives out the lowest free places, so that the same few are used again and stay in the cache.
class FirstFit {
 public:
  int peak() const { return peak_; }

  int claim(int count) {
    int first = 0;
    for (const auto& [start, end] : used_) {
      if (start - first >= count) break;
      first = end;
    }
    used_[first] = first + count;
    peak_ = std::max(peak_, first + count);
    return first;
  }

  void release(int first) { used_.erase(first); }

 private:
  std::map<int, int> used_;
  int peak_ = 0;
};

}  // namespace fusde
