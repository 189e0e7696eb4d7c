#include <fusde/core/array.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/core/error.hpp>

namespace fusde {

Index Shape::count() const {
  constexpr Index kLimit = Index{1} << 48;
  Index total = 1;
  for (const Index extent : *this) {
    require(extent >= 0, "shape ", *this, " has a negative extent");
    const bool overflowed = __builtin_mul_overflow(total, extent, &total);
    require(!overflowed && total <= kLimit, "shape ", *this, " has more than 2^48 elements");
  }
  return total;
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) { return stream << '[' << join(shape) << ']'; }

Array::Array(Shape shape, DType dtype) : shape_(std::move(shape)) {
  with_type(dtype, [&](auto zero) { values_ = std::vector(static_cast<std::size_t>(shape_.count()), zero); });
}

Array::Array(Shape shape, std::vector<float> values) : shape_(std::move(shape)), values_(std::move(values)) {
  check_count();
}

Array::Array(Shape shape, std::vector<double> values) : shape_(std::move(shape)), values_(std::move(values)) {
  check_count();
}

void Array::check_count() const {
  const Index count = std::ssize(bytes()) / size_of(dtype());
  require(count == shape_.count(), "[Array] ", count, " values do not fill shape ", shape_);
}

std::span<std::byte> Array::bytes() {
  return std::visit([](auto& stored) { return std::as_writable_bytes(std::span(stored)); }, values_);
}

std::span<const std::byte> Array::bytes() const {
  return std::visit([](const auto& stored) { return std::as_bytes(std::span(stored)); }, values_);
}

Array Array::as(DType dtype) const {
  return with_type(dtype, [&](auto zero) { return Array(shape_, values<decltype(zero)>()); });
}

bool Array::all_finite() const {
  return std::visit(
      [](const auto& stored) {
        return std::all_of(stored.begin(), stored.end(), [](auto x) { return std::isfinite(x); });
      },
      values_);
}

}  // namespace fusde
