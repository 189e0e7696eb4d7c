#include <limits>

#include "cuda/cuda_backend.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {
namespace {

struct Cublas {
  template <class Function>
  static Function* find(const char* name) {
    return reinterpret_cast<Function*>(library_symbol("cublas", CUBLAS_VER_MAJOR, name));
  }

  decltype(cublasCreate_v2)* create = find<decltype(cublasCreate_v2)>("cublasCreate_v2");
  decltype(cublasDestroy_v2)* destroy = find<decltype(cublasDestroy_v2)>("cublasDestroy_v2");
  decltype(cublasSetStream_v2)* set_stream = find<decltype(cublasSetStream_v2)>("cublasSetStream_v2");
  decltype(cublasSgemm_v2)* sgemm = find<decltype(cublasSgemm_v2)>("cublasSgemm_v2");
  decltype(cublasDgemm_v2)* dgemm = find<decltype(cublasDgemm_v2)>("cublasDgemm_v2");

  auto gemm(float /*type*/) const { return sgemm; }
  auto gemm(double /*type*/) const { return dgemm; }
};

const Cublas& library() {
  static const Cublas functions;
  return functions;
}

void check_cublas(cublasStatus_t status, const char* action) {
  require<DeviceError>(status == CUBLAS_STATUS_SUCCESS, "cuBLAS could not ", action, ": status ", status);
}

// A thread for each result. cuBLAS picks its summation order by size, so it cannot give this guarantee.
template <class T>
__global__ void ordered_matmul_kernel(Product product, ProductSizes sizes, T* out, const T* a, const T* b) {
  for (Index i = first_item(); i < sizes.rows * sizes.columns; i += item_stride()) {
    const Index row = i / sizes.columns;
    const Index column = i % sizes.columns;
    T sum = 0;
    for (Index k = 0; k < sizes.depth; ++k) {
      sum = std::fma(a[product.transpose_a ? k * sizes.rows + row : row * sizes.depth + k],
                     b[product.transpose_b ? column * sizes.depth + k : k * sizes.columns + column], sum);
    }
    out[i] = sum;
  }
}

}  // namespace

cublasHandle_t CudaBackend::cublas() {
  require(recording_ == nullptr, "a cuBLAS product cannot be recorded");
  std::call_once(cublas_opened_, [this] {
    cublasHandle_t handle = nullptr;
    check_cublas(library().create(&handle), "start");
    cublas_.reset(handle, library().destroy);
    check_cublas(library().set_stream(handle, stream_), "take a stream");
  });
  return cublas_.get();
}

void CudaBackend::matmul(Product product, ProductSizes sizes, const Tensor& out, const Tensor& a, const Tensor& b) {
  with_type(out.dtype(), [&]<class T>(T zero) {
    if (product.fixed_order || sizes.depth == 0 || out.count() == 0) {
      return launch_over(out.count(), ordered_matmul_kernel<T>, product, sizes, out.data<T>(), a.data<T>(),
                         b.data<T>());
    }
    require(std::max({sizes.rows, sizes.columns, sizes.depth}) <= std::numeric_limits<int>::max(),
            "[matmul] on a GPU each extent must be under 2^31");
    const auto rows = static_cast<int>(sizes.rows);
    const auto columns = static_cast<int>(sizes.columns);
    const auto depth = static_cast<int>(sizes.depth);
    const T one = 1;
    // cuBLAS is column-major, so it sees each matrix transposed and is asked for out^T = b^T a^T.
    check_cublas(library().gemm(zero)(cublas(), product.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
                                      product.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N, columns, rows, depth, &one,
                                      b.data<T>(), product.transpose_b ? depth : columns, a.data<T>(),
                                      product.transpose_a ? rows : depth, &zero, out.data<T>(), columns),
                 "multiply");
  });
}

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
