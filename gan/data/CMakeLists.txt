fusde_add_library(data
  src/bands.cpp src/channel.cpp src/conditioning.cpp src/cut_records.cpp src/dataset.cpp src/describe/describe.cpp
  src/describe/law.cpp src/describe/outliers.cpp src/describe/overrules.cpp src/describe/relations.cpp
  src/describe/scaling.cpp src/describe/support.cpp src/description.cpp src/description_json.cpp src/encoded_paths.cpp
  src/records.cpp src/rules.cpp src/sentinels.cpp src/series.cpp src/simulate.cpp src/smoothing.cpp src/steps.cpp
  src/table/amounts.cpp src/table/arrow_cells.cpp src/table/arrow_table.cpp src/table/cell_kinds.cpp
  src/table/channel_columns.cpp src/table/clocks.cpp src/table/dates.cpp src/table/header.cpp
  src/table/number_column.cpp src/table/numbers.cpp src/table/precedent.cpp src/table/reader.cpp
  src/table/row_series.cpp src/table/table.cpp src/table/time_columns.cpp src/table/time_parts.cpp src/table/wide.cpp)
target_link_libraries(fusde_data PUBLIC fusde::sde PRIVATE ${json})
