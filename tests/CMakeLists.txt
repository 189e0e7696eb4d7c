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
  autodiff_test.cpp calibration_test.cpp closed_form_test.cpp core_test.cpp data_test.cpp evaluation_test.cpp
  forecast_test.cpp fused_test.cpp gpu_sampler_test.cpp gradient_modes_test.cpp jumps_test.cpp latent_test.cpp
  levy_area_test.cpp model_file_test.cpp noise_test.cpp numerics_test.cpp parity_test.cpp programs_test.cpp
  sampler_test.cpp solvers_test.cpp team_test.cpp training_test.cpp)
# Kernels that the emulation compiles call back into it.
set_target_properties(fusde_tests PROPERTIES ENABLE_EXPORTS ON)
# The tests only drive the library, so optimising them would just slow the build.
target_compile_options(fusde_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_compile_definitions(fusde_tests PRIVATE FUSDE_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(fusde_tests PRIVATE fusde_parity_support GTest::gtest_main ${FUSDE_HIGHWAY})
if(FUSDE_CLI)
  target_sources(fusde_tests PRIVATE cli_test.cpp table_test.cpp)
  target_compile_definitions(fusde_tests PRIVATE FUSDE_PROGRAM="$<TARGET_FILE:fusde>")
  target_link_libraries(fusde_tests PRIVATE fusde_cli ${FUSDE_ZLIB})
  if(FUSDE_MPI)
    set_source_files_properties(cli_test.cpp PROPERTIES COMPILE_DEFINITIONS FUSDE_MPIEXEC="${MPIEXEC_EXECUTABLE}")
  endif()
  add_dependencies(fusde_tests fusde)
  add_subdirectory(fuzz)
endif()
if(FUSDE_CUDA)
  target_sources(fusde_tests PRIVATE closed_form_gpu_test.cu curand_test.cu gpu_graph_test.cu nvrtc_test.cpp)
endif()
gtest_discover_tests(fusde_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
