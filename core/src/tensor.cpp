#include <fusde/core/tensor.hpp>

#include <utility>

#include <fusde/core/error.hpp>

namespace fusde {

Tensor::Tensor(Shape shape, DType dtype, DevicePtr device) {
  require(device != nullptr, "[Tensor] the device is null");
  const Index count = shape.count();
  Buffer buffer(*device, count * size_of(dtype));
  void* data = buffer.as<void>();
  header_ =
      std::make_shared<Header>(Header{std::move(shape), count, dtype, data, std::move(device), std::move(buffer)});
}

Tensor::Tensor(const Array& array, DevicePtr device) : Tensor(array.shape(), array.dtype(), std::move(device)) {
  header_->device->upload(data(), array.bytes());
}

Tensor Tensor::borrowed(void* data, Shape shape, DType dtype, DevicePtr device, std::shared_ptr<const void> owner) {
  require(device != nullptr, "[Tensor] the device is null");
  const Index count = shape.count();
  Tensor result;
  result.header_ =
      std::make_shared<Header>(Header{std::move(shape), count, dtype, data, std::move(device), {}, std::move(owner)});
  return result;
}

Tensor Tensor::traced(Shape shape, DevicePtr device, std::shared_ptr<const Symbol> symbol) {
  const Index count = shape.count();
  Tensor result;
  result.header_ = std::make_shared<Header>(
      Header{.shape = std::move(shape), .count = count, .device = std::move(device), .symbol = std::move(symbol)});
  return result;
}

void Tensor::refuse_numbers() { throw Untraceable("a traced tensor has no numbers to read"); }

const Tensor::Header& Tensor::undefined() {
  static const Header nothing{};
  return nothing;
}

Tensor Tensor::holding(Shape shape, std::vector<double> values) const {
  return {Array(std::move(shape), std::move(values)).as(dtype()), device()};
}

const DevicePtr& Tensor::device() const {
  require(defined(), "[Tensor] the tensor is undefined");
  return header_->device;
}

Tensor Tensor::view(Shape shape, Index first) const {
  require(defined(), "[view] the tensor is undefined");
  require(first >= 0 && first + shape.count() <= count(), "[view] ", shape, " from element ", first, " exceeds ",
          this->shape());
  // Not through this view, so that views of views make no chain.
  return borrowed(data<std::byte>() + first * size_of(dtype()), std::move(shape), dtype(), device(),
                  header_->owner != nullptr ? header_->owner : header_);
}

Array Tensor::to_array() const {
  Array array(shape(), dtype());
  device()->download(array.bytes(), data());
  return array;
}

double Tensor::item() const {
  require(count() == 1, "[item] shape ", shape(), " is not one element");
  return values<double>().front();
}

void require_alike(const char* operation, const Tensor& a, const Tensor& b) {
  require(a.device() == b.device(), "[", operation, "] the operands are on different devices");
  require(a.dtype() == b.dtype(), "[", operation, "] one operand is float32 and the other float64");
}

}  // namespace fusde
