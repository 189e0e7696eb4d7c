#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <vector>

namespace fusde {

/// Keeps freed blocks for reuse, so that a repeated step stops allocating after its first pass. Thread-safe.
class MemoryPool {
 public:
  struct Source {
    void* (*allocate)(std::size_t bytes);  ///< Returns null when memory has run out.
    void (*release)(void* block);
    /// For a source that would promise more than it has.
    std::size_t capacity = static_cast<std::size_t>(-1);
  };

  struct Usage {
    std::size_t live_bytes = 0;
    std::size_t peak_bytes = 0;
    std::size_t cached_bytes = 0;
    std::size_t source_allocations = 0;
  };

  explicit MemoryPool(Source source) : source_(source) {}
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool();

  /// Throws DeviceError, naming the amount, when the source has none left.
  void* allocate(std::size_t bytes);
  void release(void* block, std::size_t bytes);
  Usage usage() const;
  /// While this is on, a released block stays as it is until the pool ends.
  void hold_released(bool hold);
  /// Starts `peak_bytes` again from what is in use.
  void reset_peak();
  /// Gives the cached blocks back to the source, if they come to more than `kept_bytes`. Returns whether it did.
  bool trim(std::size_t kept_bytes);

 private:
  void empty_cache();

  Source source_;
  mutable std::mutex mutex_;
  std::map<std::size_t, std::vector<void*>> cached_;
  Usage usage_;
  bool holds_ = false;
  std::vector<void*> held_;
};

}  // namespace fusde
