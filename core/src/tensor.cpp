#include <fusde/core/tensor.hpp>

#include <utility>

#include <fusde/core/error.hpp>

namespace fusde {

Tensor::Tensor(Shape shape, DType dtype, DevicePtr device) : shape_(std::move(shape)), dtype_(dtype) {
  require(device != nullptr, "[Tensor] the device is null");
  Buffer buffer(*device, count() * size_of(dtype));
  data_ = buffer.as<void>();
  storage_ = std::make_shared<Storage>(Storage{std::move(device), std::move(buffer)});
}

Tensor::Tensor(const Array& array, DevicePtr device) : Tensor(array.shape(), array.dtype(), std::move(device)) {
  storage_->device->upload(data_, array.bytes());
}

Tensor Tensor::borrowed(void* data, Shape shape, DType dtype, DevicePtr device, std::shared_ptr<void> owner) {
  require(device != nullptr, "[Tensor] the device is null");
  Tensor result;
  result.storage_ = std::make_shared<Storage>(Storage{std::move(device), {}, std::move(owner)});
  result.data_ = data;
  result.shape_ = std::move(shape);
  result.dtype_ = dtype;
  return result;
}

Tensor Tensor::holding(Shape shape, std::vector<double> values) const {
  return {Array(std::move(shape), std::move(values)).as(dtype_), device()};
}

const DevicePtr& Tensor::device() const {
  require(defined(), "[Tensor] the tensor is undefined");
  return storage_->device;
}

Tensor Tensor::view(Shape shape, Index first) const {
  require(defined(), "[view] the tensor is undefined");
  require(first >= 0 && first + shape.count() <= count(), "[view] ", shape, " from element ", first, " exceeds ",
          shape_);
  Tensor result;
  result.storage_ = storage_;
  result.data_ = data<std::byte>() + first * size_of(dtype_);
  result.shape_ = std::move(shape);
  result.dtype_ = dtype_;
  return result;
}

Array Tensor::to_array() const {
  Array array(shape_, dtype_);
  device()->download(array.bytes(), data_);
  return array;
}

double Tensor::item() const {
  require(count() == 1, "[item] shape ", shape_, " is not one element");
  return values<double>().front();
}

void require_alike(const char* operation, const Tensor& a, const Tensor& b) {
  require(a.device() == b.device(), "[", operation, "] the operands are on different devices");
  require(a.dtype() == b.dtype(), "[", operation, "] one operand is float32 and the other float64");
}

}  // namespace fusde
