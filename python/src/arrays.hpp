// Arrays cross by DLPack, without a copy.
//
// A GPU array of unknown origin may be in use on any stream, so the whole GPU is waited for as it comes in, as a result
// goes out, and before that result's memory is used again. fusde.torch needs none of that: it passes PyTorch's current
// stream, and the work is queued there.
#pragma once

#include <cstdint>

#include <fusde/core/tensor.hpp>

#include "bindings.hpp"

namespace fusde::python {

using AnyArray = nb::ndarray<nb::ro, nb::c_contig>;
using HostDoubles = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;
using Stream = std::uintptr_t;

/// "auto", "cpu" or "cuda".
DevicePtr named_device(std::string_view name, std::optional<int> threads = {});
DevicePtr gpu_on(Stream stream);

Tensor borrow_on(const AnyArray& array, Stream stream);
Tensor borrow(const AnyArray& array);
/// Converted to `like`'s type, and moved to its GPU, only if need be. None gives an undefined tensor.
Tensor borrow_like(nb::handle array, const Tensor& like);
std::vector<double> doubles(const HostDoubles& array);

/// A DLPack capsule, for a consumer on the tensor's own stream. An undefined tensor gives None.
nb::object capsule_of(const Tensor& tensor);
/// A NumPy array or, from a GPU, an object that `from_dlpack` takes.
nb::object array_of(const Tensor& tensor);

/// Returns a CPU's cached blocks to the system if they are many, and then or with `heap_too` the heap's free pages.
void give_back_memory(Device& device, bool heap_too);

}  // namespace fusde::python
