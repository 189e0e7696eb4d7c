fusde_add_library(sde
  src/adaptive.cpp src/brownian_interval.cpp src/brownian_plan.cpp src/closed_form_route.cpp src/control.cpp
  src/fused_route.cpp src/jumps.cpp src/kl.cpp src/problem.cpp src/segmented.cpp src/signature.cpp src/solve.cpp
  src/time_grid.cpp src/unfused_route.cpp)
target_link_libraries(fusde_sde PUBLIC fusde::autodiff)
