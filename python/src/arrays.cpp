#include "arrays.hpp"

#include <map>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <fusde/kernels/devices.hpp>

namespace fusde::python {
namespace {

template <class... Framework>
nb::object exported(const Tensor& tensor, void (*release)(void*) noexcept) {
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::capsule owner(new Tensor(tensor), release);
  return nb::cast(
      nb::ndarray<Framework...>(tensor.data(), shape.size(), shape.data(), owner, nullptr,
                                tensor.dtype() == DType::kFloat32 ? nb::dtype<float>() : nb::dtype<double>(),
                                tensor.device()->name() == "cpu" ? nb::device::cpu::value : nb::device::cuda::value));
}

void release_now(void* tensor) noexcept { delete static_cast<Tensor*>(tensor); }

// PyTorch's loops want their blocks again at once, so this is for NumPy's arrays.
void release_and_give_back(void* tensor) noexcept {
  const DevicePtr device = static_cast<Tensor*>(tensor)->device();
  release_now(tensor);
  give_back_memory(*device, false);
}

void release_when_idle(void* tensor) noexcept {
  try {
    static_cast<Tensor*>(tensor)->device()->synchronize_all();
  } catch (const DeviceError&) {
    // The GPU is lost, and the next call on it says so.
  }
  release_now(tensor);
}

}  // namespace

void give_back_memory(Device& device, [[maybe_unused]] bool heap_too) {
  constexpr std::size_t kKeptBytes = std::size_t{64} << 20;
  [[maybe_unused]] const bool trimmed = device.name() == "cpu" && device.pool().trim(kKeptBytes);
#ifdef __GLIBC__
  if (trimmed || heap_too) malloc_trim(0);
#endif
}

DevicePtr gpu_on(Stream stream) {
  // Never destroyed: at exit, the CUDA runtime may have gone first.
  static auto& devices = *new std::map<Stream, DevicePtr>;
  DevicePtr& device = devices[stream];
  if (device == nullptr) device = cuda_device({.stream = std::bit_cast<void*>(stream)});
  return device;
}

DevicePtr named_device(std::string_view name, std::optional<int> threads) {
  if (name == "cuda") return gpu_on(0);
  if (name == "auto") {
    static const bool has_gpu = open_device(name)->name() == "cuda";
    if (has_gpu) return gpu_on(0);
  } else {
    require(name == "cpu", "unknown device '", name, "'; the choices are auto, cpu, cuda");
  }
  return threads ? cpu_device(*threads) : cpu_device();
}

Tensor borrow_on(const AnyArray& array, Stream stream) {
  const bool narrow = array.dtype() == nb::dtype<float>();
  require(narrow || array.dtype() == nb::dtype<double>(), "an array must be float32 or float64");
  const bool on_gpu = array.device_type() == nb::device::cuda::value;
  constexpr int kPinnedHost = 3;
  require(on_gpu ? array.device_id() == 0
                 : array.device_type() == nb::device::cpu::value || array.device_type() == kPinnedHost,
          "an array must be on the CPU or on the first GPU; CUDA_VISIBLE_DEVICES chooses which that is");
  return Tensor::borrowed(const_cast<void*>(array.data()), {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                          narrow ? DType::kFloat32 : DType::kFloat64, on_gpu ? gpu_on(stream) : cpu_device(),
                          std::make_shared<AnyArray>(array));
}

Tensor borrow(const AnyArray& array) {
  Tensor tensor = borrow_on(array, 0);
  tensor.device()->synchronize_all();
  return tensor;
}

Tensor borrow_like(nb::handle array, const Tensor& like) {
  if (array.is_none()) return {};
  const Tensor tensor = with_type(like.dtype(), [&]<class T>(T) {
    nb::ndarray<const T, nb::c_contig> typed;
    if (!nb::try_cast(array, typed))
      throw nb::type_error(message("expected an array of numbers, not ", nb::inst_name(array).c_str()).c_str());
    return borrow(AnyArray(typed));
  });
  return tensor.device() == like.device() ? tensor : Tensor(tensor.to_array(), like.device());
}

std::vector<double> doubles(const HostDoubles& array) { return {array.data(), array.data() + array.size()}; }

nb::object capsule_of(const Tensor& tensor) { return tensor.defined() ? exported<>(tensor, release_now) : nb::none(); }

nb::object array_of(const Tensor& tensor) {
  if (tensor.device()->name() == "cpu") return exported<nb::numpy>(tensor, release_and_give_back);
  tensor.device()->synchronize();
  return exported<nb::array_api>(tensor, release_when_idle);
}

}  // namespace fusde::python
