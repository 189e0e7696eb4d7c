# Contraction is off so that a result's bits depend on the source, not on what a compiler chose to inline.
function(fusde_set_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off;-fno-math-errno>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--fmad=false;--expt-relaxed-constexpr;-lineinfo;-Xfatbin=-compress-all;-Xptxas=-warn-spills>")
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
endfunction()

function(fusde_install_library target name)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  if(FUSDE_INSTALL)
    install(TARGETS ${target} EXPORT fusdeTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endif()
endfunction()

# A layer of the library: the target fusde::NAME, with the current directory's public headers.
function(fusde_add_library name)
  add_library(fusde_${name} STATIC ${ARGN})
  add_library(fusde::${name} ALIAS fusde_${name})
  target_include_directories(fusde_${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  fusde_set_options(fusde_${name})
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    # A program that only samples then takes nothing of what reads and describes tables.
    target_compile_options(fusde_${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ffunction-sections;-fdata-sections>")
    target_link_options(fusde_${name} INTERFACE LINKER:--gc-sections)
  endif()
  fusde_install_library(fusde_${name} ${name})
  if(FUSDE_INSTALL)
    install(DIRECTORY include/ TYPE INCLUDE)
  endif()
endfunction()

function(fusde_add_executable name)
  add_executable(${name} ${ARGN})
  fusde_set_options(${name})
endfunction()
