#pragma once

#include <functional>
#include <span>
#include <vector>

#include <platform.cuh>

#include <fusde/core/device.hpp>

namespace fusde::FUSDE_CUDA_NAMESPACE {

/// Several arrays that go to the device in one copy.
class Upload {
 public:
  /// `send` sets `address`, which must not move until then.
  template <class T, class Range>
  void add(const T*& address, const Range& items) {
    constexpr std::size_t kAlignment = 16;
    bytes_.resize((bytes_.size() + kAlignment - 1) / kAlignment * kAlignment);
    setters_.emplace_back([&address, offset = bytes_.size()](const std::byte* all) {
      address = reinterpret_cast<const T*>(all + offset);
    });
    const auto more = std::as_bytes(std::span(items));
    bytes_.insert(bytes_.end(), more.begin(), more.end());
  }

  Buffer send(Device& device) const {
    Buffer buffer = Buffer::copy_of<std::byte>(device, bytes_);
    for (const auto& set : setters_) set(buffer.as<std::byte>());
    return buffer;
  }

 private:
  std::vector<std::byte> bytes_;
  std::vector<std::function<void(const std::byte*)>> setters_;
};

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
