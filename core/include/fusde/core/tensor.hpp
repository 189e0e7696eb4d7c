#pragma once

#include <memory>
#include <vector>

#include <fusde/core/array.hpp>
#include <fusde/core/device.hpp>

namespace fusde {

/// Contiguous row-major numbers on a device. Copies share the numbers.
class Tensor {
 public:
  /// An undefined tensor, which stands for "none".
  Tensor() = default;
  /// Uninitialised.
  Tensor(Shape shape, DType dtype, DevicePtr device);
  Tensor(const Array& array, DevicePtr device);
  /// Over memory of that device which something else owns. Nothing is copied, and `owner` lives as long as it is used.
  static Tensor borrowed(void* data, Shape shape, DType dtype, DevicePtr device, std::shared_ptr<void> owner);

  bool defined() const { return storage_ != nullptr; }
  const Shape& shape() const { return shape_; }
  Index rank() const { return static_cast<Index>(shape_.size()); }
  Index count() const { return shape_.count(); }
  DType dtype() const { return dtype_; }
  const DevicePtr& device() const;

  /// A device address; null for an undefined tensor.
  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }

  /// The same numbers from element `first` on, seen with another shape.
  Tensor view(Shape shape, Index first = 0) const;
  /// Uninitialised, with this tensor's type and device.
  Tensor empty_like(Shape shape) const { return {std::move(shape), dtype_, device()}; }

  /// The given numbers, as a tensor of this one's type and device.
  Tensor holding(Shape shape, std::vector<double> values) const;

  Array to_array() const;
  template <class T>
  std::vector<T> values() const {
    return to_array().values<T>();
  }
  /// The only element.
  double item() const;

 private:
  struct Storage {
    DevicePtr device;
    Buffer buffer;
    std::shared_ptr<void> owner;
  };

  std::shared_ptr<Storage> storage_;
  void* data_ = nullptr;
  Shape shape_;
  DType dtype_ = DType::kFloat32;
};

/// Throws, naming the operation, unless both tensors have one type and one device.
void require_alike(const char* operation, const Tensor& a, const Tensor& b);

}  // namespace fusde
