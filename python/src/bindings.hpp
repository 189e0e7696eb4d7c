#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <fusde/core/names.hpp>

#include "gil.hpp"

namespace fusde::python {

namespace nb = nanobind;
using namespace nb::literals;

void bind_autograd(nb::module_& module);
void bind_data(nb::module_& module);
void bind_model(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_solves(nb::module_& module);
void bind_training(nb::module_& module);

}  // namespace fusde::python
