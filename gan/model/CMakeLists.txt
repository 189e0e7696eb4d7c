# Enough to load a model and sample it.
fusde_add_library(model
  src/gpu_sampler.cpp src/model.cpp src/model_file.cpp src/networks.cpp src/recorded_paths.cpp src/sampler.cpp
  src/sampling.cpp)
target_link_libraries(fusde_model PUBLIC fusde::data PRIVATE ${json})
