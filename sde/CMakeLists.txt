fusde_add_library(sde
  src/brownian_interval.cpp src/control.cpp src/fused_route.cpp src/signature.cpp src/solve.cpp src/solver.cpp src/time_grid.cpp
  src/unfused_route.cpp)
target_link_libraries(fusde_sde PUBLIC fusde::autodiff)
