#include "bindings.hpp"
#include "motion.hpp"

NB_MODULE(_core, module) {
  using namespace fusde;
  using namespace fusde::python;
  // Objects that a program still holds when it ends are not leaks.
  nb::set_leak_warnings(false);
  await_threads_at_exit();
  module.attr("__version__") = FUSDE_VERSION;
  const nb::exception<FileError> file_error(module, "FileError", PyExc_OSError);
  const nb::exception<DeviceError> device_error(module, "DeviceError", PyExc_RuntimeError);
  const nb::exception<NumericalError> numerical_error(module, "NumericalError", PyExc_ArithmeticError);
  const nb::exception<Untraceable> untraceable(module, "Untraceable", PyExc_RuntimeError);
  bind_data(module);
  bind_model(module);
  bind_training(module);
  bind_motion(module);
  bind_solves(module);
  bind_programs(module);
  bind_autograd(module);
}
