find_package(Boost 1.74 REQUIRED COMPONENTS context)

# A source file has one language, so each CUDA file is reached through a one-line C++ file.
foreach(source IN LISTS FUSDE_CUDA_SOURCES)
  cmake_path(GET source STEM name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "#include \"${source}\"\n")
  list(APPEND host_sources ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
endforeach()

add_library(fusde_emulation STATIC compiler.cpp fibers.cpp runtime.cpp ${host_sources})
fusde_set_options(fusde_emulation)
target_compile_options(fusde_emulation PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)
target_include_directories(fusde_emulation PUBLIC . ${PROJECT_SOURCE_DIR}/kernels/src)
target_link_libraries(fusde_emulation PUBLIC fusde::kernels PRIVATE Boost::context ${CMAKE_DL_LIBS})

set(folders tests/emulation kernels/src kernels/include core/include)
list(TRANSFORM folders REPLACE ".+" "-I'${PROJECT_SOURCE_DIR}/\\0'")
list(JOIN folders " " folders)
target_compile_definitions(fusde_emulation PRIVATE "FUSDE_HOST_COMPILER=\"'${CMAKE_CXX_COMPILER}' ${folders}\"")
