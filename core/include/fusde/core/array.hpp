#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <span>
#include <type_traits>
#include <variant>
#include <vector>

namespace fusde {

using Index = std::int64_t;

enum class DType { kFloat32, kFloat64 };

constexpr Index size_of(DType dtype) { return dtype == DType::kFloat32 ? 4 : 8; }

/// Calls `body` with a zero of the C++ type that `dtype` names.
template <class Body>
decltype(auto) with_type(DType dtype, Body&& body) {
  return dtype == DType::kFloat32 ? body(0.0F) : body(0.0);
}

/// The extents of a row-major array. No extents means a scalar.
struct Shape : std::vector<Index> {
  using std::vector<Index>::vector;

  /// The number of elements. Throws on a negative extent or on more than 2^48 elements.
  Index count() const;
};

std::ostream& operator<<(std::ostream& stream, const Shape& shape);

/// Row-major numbers in host memory: what files hold, and what goes to and from a device.
class Array {
 public:
  Array() = default;
  /// All zeros.
  Array(Shape shape, DType dtype);
  Array(Shape shape, std::vector<float> values);
  Array(Shape shape, std::vector<double> values);

  const Shape& shape() const { return shape_; }
  DType dtype() const { return values_.index() == 0 ? DType::kFloat32 : DType::kFloat64; }
  std::span<std::byte> bytes();
  std::span<const std::byte> bytes() const;

  /// A copy of the elements, converted to T.
  template <class T>
  std::vector<T> values() const {
    return std::visit([](const auto& stored) { return std::vector<T>(stored.begin(), stored.end()); }, values_);
  }
  Array as(DType dtype) const;
  bool all_finite() const;

 private:
  void check_count() const;

  Shape shape_{0};
  std::variant<std::vector<float>, std::vector<double>> values_;
};

}  // namespace fusde
