fusde_add_library(sde
  src/control.cpp src/gradients/segmented.cpp src/kl.cpp src/noise/brownian_interval.cpp src/noise/brownian_plan.cpp
  src/noise/jumps.cpp src/problem.cpp src/routes/adaptive.cpp src/routes/closed_form_route.cpp
  src/routes/fused_route.cpp src/routes/neural_scan.cpp src/routes/solve_scan.cpp src/routes/trace_fields.cpp
  src/routes/unfused_route.cpp src/signature.cpp src/solve.cpp src/solve_checks.cpp src/step_program.cpp
  src/time_grid.cpp)
target_include_directories(fusde_sde PRIVATE src)
target_link_libraries(fusde_sde PUBLIC fusde::autodiff)
