fusde_add_library(training
  src/calibrate.cpp src/checkpoint.cpp src/checkpoint_version_1.cpp src/recipe.cpp src/run.cpp src/run_folder.cpp
  src/settings.cpp src/trainer.cpp src/yardstick.cpp)
target_link_libraries(fusde_training PUBLIC fusde::losses PRIVATE ${json})
