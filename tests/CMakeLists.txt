find_package(CLI11 2.1 REQUIRED)
find_package(GTest REQUIRED)

add_subdirectory(emulation)

add_library(fusde_parity_support STATIC support/parity.cpp)
fusde_set_options(fusde_parity_support)
target_include_directories(fusde_parity_support PUBLIC .)
target_link_libraries(fusde_parity_support PUBLIC fusde::gan fusde_emulation nlohmann_json::nlohmann_json)

fusde_add_executable(fusde_parity parity_main.cpp)
target_link_libraries(fusde_parity PRIVATE fusde_parity_support CLI11::CLI11)
