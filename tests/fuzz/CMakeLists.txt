# Every build compiles the target, so that it cannot rot; scripts/fuzz links it with libFuzzer.
add_library(fusde_fuzz_target OBJECT readers.cpp)
fusde_set_options(fusde_fuzz_target)
target_link_libraries(fusde_fuzz_target PRIVATE fusde_cli)
