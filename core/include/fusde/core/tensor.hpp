#pragma once

#include <memory>
#include <vector>

#include <fusde/core/array.hpp>
#include <fusde/core/device.hpp>

namespace fusde {

struct Symbol;

/// Contiguous row-major numbers on a device. Copies share the numbers.
class Tensor {
 public:
  /// An undefined tensor, which stands for "none".
  Tensor() = default;
  /// Uninitialised.
  Tensor(Shape shape, DType dtype, DevicePtr device);
  Tensor(const Array& array, DevicePtr device);
  /// Over memory of that device which something else owns. Nothing is copied, and `owner` lives as long as it is used.
  static Tensor borrowed(void* data, Shape shape, DType dtype, DevicePtr device, std::shared_ptr<const void> owner);
  /// A float32 tensor with no numbers, which stands for part of a program (<fusde/autodiff/trace.hpp>).
  static Tensor traced(Shape shape, DevicePtr device, std::shared_ptr<const Symbol> symbol);

  bool defined() const { return header_ != nullptr; }
  const Shape& shape() const { return header().shape; }
  Index rank() const { return std::ssize(shape()); }
  Index count() const { return header().count; }
  DType dtype() const { return header().dtype; }
  const DevicePtr& device() const;

  /// Null unless it is traced.
  const Symbol* symbol() const { return header().symbol.get(); }

  /// A device address; null for an undefined tensor.
  template <class T = void>
  T* data() const {
    if (symbol() != nullptr) refuse_numbers();
    return static_cast<T*>(header().data);
  }

  /// The same numbers from element `first` on, seen with another shape.
  Tensor view(Shape shape, Index first = 0) const;
  /// Uninitialised, with this tensor's type and device.
  Tensor empty_like(Shape shape) const { return {std::move(shape), dtype(), device()}; }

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
  /// All in one block, since the tape copies tensors far more often than it makes them.
  struct Header {
    Shape shape;
    Index count = 1;
    DType dtype = DType::kFloat32;
    void* data = nullptr;
    DevicePtr device;
    Buffer buffer;
    std::shared_ptr<const void> owner;  ///< Of the numbers, if `buffer` is not.
    std::shared_ptr<const Symbol> symbol;
  };

  [[noreturn]] static void refuse_numbers();
  static const Header& undefined();
  const Header& header() const { return defined() ? *header_ : undefined(); }

  std::shared_ptr<const Header> header_;
};

/// Throws, naming the operation, unless both tensors have one type and one device.
void require_alike(const char* operation, const Tensor& a, const Tensor& b);

}  // namespace fusde
