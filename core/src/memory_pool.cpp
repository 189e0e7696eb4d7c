#include <fusde/core/memory_pool.hpp>

#include <algorithm>
#include <bit>

#include <fusde/core/error.hpp>

namespace fusde {
namespace {

// Eight sizes for each doubling: near sizes share blocks, and at most an eighth is wasted.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(256, std::bit_floor(bytes) / 8);
  return std::max(step, (bytes + step - 1) / step * step);
}

}  // namespace

MemoryPool::~MemoryPool() {
  empty_cache();
  for (void* block : held_) source_.release(block);
}

void MemoryPool::reset_peak() {
  const std::lock_guard lock(mutex_);
  usage_.peak_bytes = usage_.live_bytes;
}

bool MemoryPool::trim(std::size_t kept_bytes) {
  const std::lock_guard lock(mutex_);
  if (usage_.cached_bytes <= kept_bytes) return false;
  empty_cache();
  return true;
}

void MemoryPool::hold_released(bool hold) {
  const std::lock_guard lock(mutex_);
  holds_ = hold;
}

void* MemoryPool::allocate(std::size_t bytes) {
  const std::size_t size = size_class(bytes);
  const std::lock_guard lock(mutex_);
  void* block = nullptr;
  if (std::vector<void*>& blocks = cached_[size]; !blocks.empty()) {
    block = blocks.back();
    blocks.pop_back();
    usage_.cached_bytes -= size;
  } else {
    // A caller whose sizes keep changing must not grow the cache without end.
    constexpr std::size_t kSlack = std::size_t{64} << 20;
    if (usage_.cached_bytes > 2 * usage_.peak_bytes + kSlack) empty_cache();
    const auto attempt = [&] {
      return usage_.live_bytes + usage_.cached_bytes + size <= source_.capacity ? source_.allocate(size) : nullptr;
    };
    block = attempt();
    if (block == nullptr) {
      empty_cache();
      block = attempt();
    }
    require<DeviceError>(block != nullptr, "out of memory: ", size >> 20, " MiB more are needed, with ",
                         usage_.live_bytes >> 20, " MiB in use");
    ++usage_.source_allocations;
  }
  usage_.live_bytes += size;
  usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.live_bytes);
  return block;
}

void MemoryPool::release(void* block, std::size_t bytes) {
  const std::size_t size = size_class(bytes);
  const std::lock_guard lock(mutex_);
  if (holds_) return held_.push_back(block);
  cached_[size].push_back(block);
  usage_.live_bytes -= size;
  usage_.cached_bytes += size;
}

MemoryPool::Usage MemoryPool::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

void MemoryPool::empty_cache() {
  for (const auto& [size, blocks] : cached_) {
    for (void* block : blocks) source_.release(block);
  }
  cached_.clear();
  usage_.cached_bytes = 0;
}

}  // namespace fusde
