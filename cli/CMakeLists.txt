find_package(CLI11 2.1 REQUIRED)
find_package(ZLIB REQUIRED)
find_library(FUSDE_LIBCSV csv REQUIRED)
find_path(FUSDE_LIBCSV_INCLUDE csv.h REQUIRED)

add_library(fusde_cli STATIC
  console.cpp csv_records.cpp data_input.cpp evaluate_command.cpp options.cpp path_writer.cpp records.cpp sample_command.cpp
  train_command.cpp report/chart_svg.cpp report/html_report.cpp report/metrics_text.cpp
  table/csv_rows.cpp table/dates.cpp table/layout.cpp table/numbers.cpp table/table.cpp
  table/time_columns.cpp)
fusde_set_options(fusde_cli)
target_include_directories(fusde_cli PUBLIC . PRIVATE ${FUSDE_LIBCSV_INCLUDE})
target_link_libraries(fusde_cli PUBLIC fusde::gan PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ZLIB::ZLIB
  ${FUSDE_LIBCSV})

fusde_add_executable(fusde main.cpp)
target_compile_definitions(fusde_cli PRIVATE FUSDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusde PRIVATE fusde_cli)
set_target_properties(fusde PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
