# What find_package(fusde) reads.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fusde)
configure_file(${CMAKE_CURRENT_LIST_DIR}/fusdeConfig.cmake.in fusdeConfig.cmake @ONLY)
write_basic_package_version_file(fusdeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT fusdeTargets NAMESPACE fusde:: DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/fusdeConfig.cmake ${PROJECT_BINARY_DIR}/fusdeConfigVersion.cmake
  DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/fusde)
