find_package(benchmark REQUIRED)

fusde_add_executable(fusde_bench gan_bench.cpp main.cpp sde_bench.cpp)
target_link_libraries(fusde_bench PRIVATE fusde::gan benchmark::benchmark)
