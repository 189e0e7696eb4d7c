#include "pacer.hpp"

#include "arrays.hpp"

namespace fusde::python {

void warn(const std::vector<std::string>& notes) {
  const HeldGil held;
  for (const std::string& note : notes) {
    if (PyErr_WarnEx(PyExc_UserWarning, note.c_str(), 2) != 0) throw nb::python_error();
  }
}

Pacer::Pacer(bool show, DevicePtr device) : show_(show), device_(std::move(device)), released_(std::in_place) {}

Pacer::~Pacer() {
  give_back_memory(*device_, long_job_);
  // The line ends itself when it is dropped, which needs the GIL.
  released_.reset();
}

void Pacer::tick(std::string_view work, std::int64_t done, std::int64_t total) {
  if (Clock::now() - last_ < std::chrono::milliseconds(100)) return;
  long_job_ = true;
  const HeldGil held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  if (show_ && !line_.is_valid()) line_ = nb::module_::import_("fusde._progress").attr("ProgressLine")();
  if (show_) line_(work, done, total);
  last_ = Clock::now();
}

}  // namespace fusde::python
