find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(fusde_python NB_SUPPRESS_WARNINGS NB_DOMAIN fusde
  src/arrays.cpp src/autograd.cpp src/data.cpp src/model.cpp src/module.cpp src/motion.cpp src/pacer.cpp src/programs.cpp
  src/solves.cpp src/torch_threads.cpp src/training.cpp)
fusde_set_options(fusde_python)
target_compile_definitions(fusde_python PRIVATE FUSDE_VERSION="${PROJECT_VERSION}"
  FUSDE_HAS_CUDA=$<IF:$<BOOL:${FUSDE_CUDA}>,true,false>)
target_link_libraries(fusde_python PRIVATE fusde::gan ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # PyTorch and JAX bring their own CUDA runtime and Highway, which must not be mixed with the ones in here.
  target_link_options(fusde_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

# The build folder holds a package that can be imported as it is.
set(package ${CMAKE_CURRENT_BINARY_DIR}/fusde)
set_target_properties(fusde_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} fusde/*.py fusde/py.typed)
foreach(source IN LISTS sources)
  configure_file(${source} ${source} COPYONLY)
endforeach()

if(SKBUILD)
  nanobind_add_stub(fusde_stub MODULE _core OUTPUT _core.pyi PYTHON_PATH ${package} DEPENDS fusde_python)
  install(TARGETS fusde_python DESTINATION fusde)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION fusde)
endif()
