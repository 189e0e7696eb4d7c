fusde_add_library(training
  src/calibrate.cpp src/checkpoint.cpp src/trainer.cpp)
target_link_libraries(fusde_training PUBLIC fusde::losses PRIVATE ${json})
