# Enough to load a model and sample it.
fusde_add_library(model
  src/file_format.cpp src/gpu_sampler.cpp src/model.cpp src/model_file.cpp src/networks.cpp src/plan.cpp
  src/plan_on_device.cpp src/recorded_paths.cpp src/sampler.cpp)
target_link_libraries(fusde_model PUBLIC fusde::data PRIVATE ${json} $<BUILD_INTERFACE:fusde_xxhash>)
