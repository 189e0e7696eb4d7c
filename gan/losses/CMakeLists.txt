fusde_add_library(losses
  src/adversary.cpp src/batches.cpp src/elbo.cpp src/losses.cpp src/mmd.cpp src/signature_mmd.cpp
  src/statistics_loss.cpp src/steering.cpp)
target_link_libraries(fusde_losses PUBLIC fusde::model)
