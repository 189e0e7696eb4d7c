# Enough to load a model and sample it.
fusde_add_library(model src/networks.cpp)
target_link_libraries(fusde_model PUBLIC fusde::sde PRIVATE nlohmann_json::nlohmann_json)

fusde_add_library(gan src/losses.cpp)
target_link_libraries(fusde_gan PUBLIC fusde::model)
