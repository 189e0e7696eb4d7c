#pragma once

#include <map>
#include <mutex>
#include <utility>

namespace fusde {

/// What has been compiled, by its structure. Threads may share one. It starts afresh when it is full.
template <class Key, class Value>
class BoundedCache {
 public:
  template <class Make>
  Value get(Key key, const Make& make) {
    const std::lock_guard lock(mutex_);
    if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
    if (entries_.size() == kMostEntries) entries_.clear();
    Value value = make(key);
    return entries_.emplace(std::move(key), std::move(value)).first->second;
  }

 private:
  static constexpr std::size_t kMostEntries = 256;

  std::mutex mutex_;
  std::map<Key, Value> entries_;
};

}  // namespace fusde
