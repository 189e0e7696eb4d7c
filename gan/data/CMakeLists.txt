fusde_add_library(data
  src/conditioning.cpp src/cut_records.cpp src/dataset.cpp src/network_data.cpp src/records.cpp src/scaling.cpp
  src/series.cpp src/simulate.cpp)
target_link_libraries(fusde_data PUBLIC fusde::sde PRIVATE ${json})
