#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include <fusde/core/memory_pool.hpp>

namespace fusde {

/// Memory on one processor, and the queue of work that uses it. <fusde/kernels/devices.hpp> opens one.
class Device {
 public:
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// "cpu" or "cuda".
  virtual std::string name() const = 0;
  /// The hardware, in words.
  virtual std::string description() const = 0;

  /// The host bytes may be reused as soon as this returns.
  virtual void upload(void* to, std::span<const std::byte> from) = 0;
  /// Waits for the queued work.
  virtual void download(std::span<std::byte> to, const void* from) = 0;
  virtual void synchronize() = 0;
  /// Also waits for what other libraries have queued on the same processor.
  virtual void synchronize_all() { synchronize(); }
  /// The cudaStream_t of a GPU.
  virtual void* stream() const { return nullptr; }

  MemoryPool& pool() { return pool_; }

 protected:
  explicit Device(MemoryPool::Source source) : pool_(source) {}

 private:
  MemoryPool pool_;
};

using DevicePtr = std::shared_ptr<Device>;

/// A pooled, uninitialised block, aligned to 64 bytes. It must not outlive its device.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Device& device, std::size_t bytes);

  template <class T>
  static Buffer copy_of(Device& device, std::span<const T> items) {
    Buffer buffer(device, items.size_bytes());
    device.upload(buffer.as<void>(), std::as_bytes(items));
    return buffer;
  }

  template <class T>
  T* as() const {
    return static_cast<T*>(block_.get());
  }

 private:
  struct Release {
    MemoryPool* pool;
    std::size_t bytes;
    void operator()(void* block) const { pool->release(block, bytes); }
  };
  std::unique_ptr<void, Release> block_;
};

}  // namespace fusde
