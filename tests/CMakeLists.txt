find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(emulation)

add_library(fusde_parity_support STATIC support/parity.cpp)
fusde_set_options(fusde_parity_support)
target_include_directories(fusde_parity_support PUBLIC .)
target_link_libraries(fusde_parity_support PUBLIC fusde::gan fusde_emulation nlohmann_json::nlohmann_json)

fusde_add_executable(fusde_parity parity_main.cpp)
target_link_libraries(fusde_parity PRIVATE fusde_parity_support CLI11::CLI11)

fusde_add_executable(fusde_tests
  support/checks.cpp support/devices.cpp emulation/emulation_test.cpp
  core/core_test.cpp kernels/numerics_test.cpp autodiff/autodiff_test.cpp autodiff/team_test.cpp
  sde/closed_form_test.cpp sde/fused_test.cpp sde/gradient_modes_test.cpp sde/jumps_test.cpp sde/levy_area_test.cpp
  sde/noise_test.cpp sde/parity_test.cpp sde/programs_test.cpp sde/solvers_test.cpp gan/data/data_test.cpp
  gan/data/description_test.cpp gan/evaluation/evaluation_test.cpp gan/evaluation/verdict_test.cpp
  gan/losses/latent_test.cpp gan/model/gpu_sampler_test.cpp gan/model/model_file_test.cpp gan/model/sampler_test.cpp
  gan/model/valid_samples_test.cpp gan/training/calibration_test.cpp gan/training/forecast_test.cpp
  gan/training/training_test.cpp)
# Kernels that the emulation compiles call back into it.
set_target_properties(fusde_tests PROPERTIES ENABLE_EXPORTS ON)
# The tests only drive the library, so optimising them would just slow the build.
target_compile_options(fusde_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_compile_definitions(fusde_tests PRIVATE FUSDE_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(fusde_tests PRIVATE fusde_parity_support GTest::gtest_main ${FUSDE_HIGHWAY})
if(FUSDE_CLI)
  target_sources(fusde_tests PRIVATE cli/cli_test.cpp cli/table_test.cpp)
  target_compile_definitions(fusde_tests PRIVATE FUSDE_PROGRAM="$<TARGET_FILE:fusde>")
  target_link_libraries(fusde_tests PRIVATE fusde_cli ${FUSDE_ZLIB})
  if(FUSDE_MPI)
    set_source_files_properties(cli/cli_test.cpp PROPERTIES COMPILE_DEFINITIONS FUSDE_MPIEXEC="${MPIEXEC_EXECUTABLE}")
  endif()
  add_dependencies(fusde_tests fusde)
  add_subdirectory(fuzz)
endif()
if(FUSDE_CUDA)
  target_sources(fusde_tests PRIVATE
    gan/model/gpu_graph_test.cu kernels/curand_test.cu kernels/nvrtc_test.cpp sde/closed_form_gpu_test.cu)
endif()
gtest_discover_tests(fusde_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
