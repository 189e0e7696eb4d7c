add_library(fusde_cli STATIC
  console.cpp data_input.cpp evaluate_command.cpp inspect_command.cpp options.cpp own_inputs.cpp path_writer.cpp
  processes.cpp sample_command.cpp summary.cpp train_command.cpp
  table/aligned_columns.cpp table/csv_rows.cpp table/csv_table.cpp table/header_names.cpp table/layout.cpp
  table/sample.cpp table/table_body.cpp)
fusde_set_options(fusde_cli)
target_compile_definitions(fusde_cli PRIVATE FUSDE_VERSION="${PROJECT_VERSION}")
target_include_directories(fusde_cli PUBLIC .)
target_link_libraries(fusde_cli PUBLIC fusde::gan PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ${FUSDE_ZLIB}
  fusde_libcsv)
if(FUSDE_PARQUET)
  find_package(Parquet REQUIRED)
  target_sources(fusde_cli PRIVATE arrow_files.cpp)
  target_compile_definitions(fusde_cli PRIVATE FUSDE_HAS_PARQUET)
  target_link_libraries(fusde_cli PRIVATE Parquet::parquet_shared)
  # conda-forge's build needs the newer C++ runtime that lies beside it.
  get_target_property(parquet_file Parquet::parquet_shared LOCATION)
  cmake_path(GET parquet_file PARENT_PATH parquet_folder)
  target_link_directories(fusde_cli INTERFACE ${parquet_folder})
endif()
if(FUSDE_MPI)
  set_source_files_properties(processes.cpp PROPERTIES COMPILE_DEFINITIONS FUSDE_HAS_MPI)
  target_link_libraries(fusde_cli PRIVATE fusde::mpi)
endif()

fusde_add_executable(fusde main.cpp)
target_link_libraries(fusde PRIVATE fusde_cli)
set_target_properties(fusde PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
if(FUSDE_INSTALL)
  install(TARGETS fusde)
endif()
