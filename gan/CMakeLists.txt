# Each part sees only the headers of those above it.
set(json $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
add_subdirectory(data)
add_subdirectory(model)
add_subdirectory(losses)
add_subdirectory(training)
add_subdirectory(evaluation)

add_library(fusde_gan INTERFACE)
add_library(fusde::gan ALIAS fusde_gan)
target_link_libraries(fusde_gan INTERFACE fusde::evaluation)
fusde_install_library(fusde_gan gan)
