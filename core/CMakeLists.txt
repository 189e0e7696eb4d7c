fusde_add_library(core
  src/array.cpp src/cholesky.cpp src/device.cpp src/file.cpp src/machine.cpp src/memory_pool.cpp src/npy.cpp
  src/safetensors.cpp src/tensor.cpp src/thread_pool.cpp)
target_link_libraries(fusde_core PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> Threads::Threads)
