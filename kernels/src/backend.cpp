#include <fusde/kernels/backend.hpp>

#include <utility>

namespace fusde {

Tensor filled(const Tensor& like, Shape shape, double value) {
  Tensor result = like.empty_like(std::move(shape));
  backend_of(like).map({MapOp::kFill, value}, result, {}, {});
  return result;
}

Tensor clone(const Tensor& tensor) {
  Tensor result = tensor.empty_like(tensor.shape());
  backend_of(tensor).copy({1, 1, tensor.count()}, result, {}, tensor, {});
  return result;
}

}  // namespace fusde
