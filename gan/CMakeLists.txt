# Enough to load a model and sample it.
fusde_add_library(model src/model.cpp src/model_file.cpp src/networks.cpp src/sampler.cpp src/scaling.cpp)
target_link_libraries(fusde_model PUBLIC fusde::sde PRIVATE nlohmann_json::nlohmann_json)

fusde_add_library(gan
  src/batches.cpp src/checkpoint.cpp src/dataset.cpp src/evaluation/charts.cpp src/evaluation/evaluate.cpp src/evaluation/learnt_metrics.cpp
  src/evaluation/path_metrics.cpp
  src/losses.cpp src/mmd.cpp src/objectives.cpp src/series.cpp src/settings.cpp src/simulate.cpp
  src/statistics_loss.cpp src/trainer.cpp)
target_include_directories(fusde_gan PRIVATE src)
target_link_libraries(fusde_gan PUBLIC fusde::model PRIVATE nlohmann_json::nlohmann_json)
