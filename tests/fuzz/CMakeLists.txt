# Every build compiles the target, so that it cannot rot; scripts/fuzz links it with libFuzzer.
add_library(fusde_fuzz_target OBJECT readers.cpp)
fusde_set_options(fusde_fuzz_target)
target_link_libraries(fusde_fuzz_target PUBLIC fusde_cli nlohmann_json::nlohmann_json)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fusde_fuzz)
  target_link_libraries(fusde_fuzz PRIVATE fusde_fuzz_target -fsanitize=fuzzer)
endif()
