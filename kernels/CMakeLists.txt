fusde_add_library(kernels
  src/backend.cpp src/devices.cpp
  src/program/compile.cpp src/program/derive.cpp src/program/graph.cpp
  src/program/scan.cpp src/program/schedule.cpp
  src/warp/listing.cpp src/warp/order.cpp src/warp/segments.cpp src/warp/specialised_source.cpp src/warp/steps.cpp
  src/cpu/cpu_backend.cpp src/cpu/count_below.cpp src/cpu/gemm.cpp src/cpu/interpreter.cpp src/cpu/map.cpp
  src/cpu/matmul.cpp src/cpu/noise.cpp src/cpu/packing.cpp src/cpu/scan.cpp src/cpu/signature.cpp)
# Highway compiles each of these several times by including it again.
set_source_files_properties(src/cpu/count_below.cpp src/cpu/gemm.cpp src/cpu/interpreter.cpp src/cpu/map.cpp
  src/cpu/noise.cpp src/cpu/signature.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# On x86, GCC interleaves independent chains of vector operations only if asked.
set_property(SOURCE src/cpu/interpreter.cpp PROPERTY
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
# Reading a struct's members as one vector, just after they were written one by one, waits for every earlier store.
set_property(SOURCE src/cpu/gemm.cpp src/cpu/interpreter.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-tree-vectorize)
target_include_directories(fusde_kernels PRIVATE src)
target_link_libraries(fusde_kernels PUBLIC fusde::core PRIVATE ${FUSDE_HIGHWAY})

# The tests compile the same files for the host.
set(cuda_sources cuda_backend.cu matmul.cu recorder.cu scan.cu signature.cu staging.cu tensor_ops.cu)
list(TRANSFORM cuda_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/src/cuda/)
set(FUSDE_CUDA_SOURCES ${cuda_sources} PARENT_SCOPE)

if(FUSDE_CUDA)
  target_sources(fusde_kernels PRIVATE ${cuda_sources} src/cuda/hardware/compiler.cu src/cuda/hardware/platform.cu)
  include(../cmake/EmbedHeaders.cmake)
  set(here ${CMAKE_CURRENT_SOURCE_DIR})
  fusde_embed_headers(${here}/../core/include fusde/core/philox_block.hpp
    ${here}/include fusde/kernels/map_op.hpp ${here}/include fusde/kernels/noise_term.hpp
    ${here}/include fusde/kernels/portable.hpp ${here}/src/cuda/hardware platform.cuh
    ${here}/src cuda/draw.cuh ${here}/src cuda/interpreter.cuh ${here}/src cuda/numbers.cuh ${here}/src cuda/tile.cuh
    ${here}/src program/port_view.hpp ${here}/src shared/formulas.inc ${here}/src shared/map_element.hpp
    ${here}/src warp/instruction.hpp)
  target_include_directories(fusde_kernels PRIVATE src/cuda/hardware ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_definitions(fusde_kernels PRIVATE FUSDE_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
  # The static runtime starts on machines with no driver; cuBLAS and NVRTC are opened on first use.
  target_link_libraries(fusde_kernels PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  set_target_properties(fusde_kernels PROPERTIES CUDA_RUNTIME_LIBRARY None)
else()
  target_sources(fusde_kernels PRIVATE src/no_cuda.cpp)
endif()
