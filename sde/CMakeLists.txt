fusde_add_library(sde
  src/adaptive.cpp src/brownian_interval.cpp src/brownian_plan.cpp src/closed_form_route.cpp src/control.cpp
  src/fused_route.cpp src/jumps.cpp src/kl.cpp src/neural_scan.cpp src/problem.cpp src/segmented.cpp src/signature.cpp
  src/solve.cpp src/solve_checks.cpp src/solve_scan.cpp src/step_program.cpp src/time_grid.cpp src/trace_fields.cpp
  src/unfused_route.cpp)
target_link_libraries(fusde_sde PUBLIC fusde::autodiff)
