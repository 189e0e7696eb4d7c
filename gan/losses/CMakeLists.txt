fusde_add_library(losses
  src/batches.cpp src/elbo.cpp src/losses.cpp src/mmd.cpp src/objectives.cpp src/settings.cpp src/statistics_loss.cpp
  src/steering.cpp)
target_link_libraries(fusde_losses PUBLIC fusde::model)
