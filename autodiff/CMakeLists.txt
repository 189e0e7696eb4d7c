fusde_add_library(autodiff
  src/elementwise_ops.cpp src/mlp.cpp src/optimizers.cpp src/scan_op.cpp src/shape_ops.cpp src/tape.cpp
  src/team.cpp src/trace.cpp)
target_link_libraries(fusde_autodiff PUBLIC fusde::kernels)
