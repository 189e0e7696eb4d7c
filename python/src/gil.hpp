// Letting go of the GIL, in a way that lets Python exit while a daemon thread is at work in here.
#pragma once

namespace fusde::python {

class ReleasedGil {
 public:
  ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();
};

/// Takes the GIL back for a while, if this thread has released it.
class HeldGil {
 public:
  HeldGil();
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil();

 private:
  bool was_released_;
  bool python_was_running_;
};

/// Makes the process wait, before it destroys its statics, for such threads to come to a stop.
void await_threads_at_exit();

}  // namespace fusde::python
