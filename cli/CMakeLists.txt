find_package(CLI11 2.1 REQUIRED)

add_library(fusde_cli STATIC
  console.cpp data_input.cpp options.cpp path_writer.cpp sample_command.cpp train_command.cpp)
fusde_set_options(fusde_cli)
target_include_directories(fusde_cli PUBLIC .)
target_link_libraries(fusde_cli PUBLIC fusde::gan PRIVATE CLI11::CLI11)

fusde_add_executable(fusde main.cpp)
target_compile_definitions(fusde_cli PRIVATE FUSDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusde PRIVATE fusde_cli)
set_target_properties(fusde PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
