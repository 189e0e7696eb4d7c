# Each library comes from the system if it is there, and is otherwise fetched at a pinned version. Only the few sources
# that fusde uses are compiled, so no other project's options or install rules enter the build.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

# Sets `source` to the unpacked archive.
function(fusde_fetch name url sha256)
  message(STATUS "fusde: ${name} is not on this system, so it is fetched")
  FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR no-cmake)
  FetchContent_MakeAvailable(${name})
  set(source ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

function(fusde_header_library target folder)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${folder})
endfunction()

function(fusde_source_library target folder)
  list(TRANSFORM ARGN PREPEND ${folder}/)
  add_library(${target} STATIC ${ARGN})
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${folder}>)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
endfunction()

find_package(Threads REQUIRED)

find_package(nlohmann_json 3.9 QUIET)
if(NOT TARGET nlohmann_json::nlohmann_json)
  fusde_fetch(nlohmann_json https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
    d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
  fusde_header_library(nlohmann_json::nlohmann_json ${source}/include)
endif()

find_path(FUSDE_XXHASH_INCLUDE xxhash.h)
set(source ${FUSDE_XXHASH_INCLUDE})
if(NOT FUSDE_XXHASH_INCLUDE)
  fusde_fetch(xxhash https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.2.tar.gz
    baee0c6afd4f03165de7a4e67988d16f0f2b257b51d0e3cb91909302a26a79c4)
endif()
fusde_header_library(fusde_xxhash ${source})

find_package(hwy 1.0 QUIET)
set(FUSDE_HIGHWAY hwy::hwy)
if(NOT TARGET hwy::hwy)
  fusde_fetch(highway https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
    7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
  fusde_source_library(fusde_highway ${source} hwy/abort.cc hwy/per_target.cc hwy/targets.cc)
  fusde_install_library(fusde_highway highway)
  set(FUSDE_HIGHWAY fusde_highway)
endif()

if(FUSDE_CLI OR FUSDE_TESTS)
  find_package(CLI11 2.1 QUIET)
  if(NOT TARGET CLI11::CLI11)
    fusde_fetch(cli11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz
      f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
    fusde_header_library(CLI11::CLI11 ${source}/include)
  endif()
endif()

if(FUSDE_CLI)
  find_package(ZLIB QUIET)
  set(FUSDE_ZLIB ZLIB::ZLIB)
  if(NOT TARGET ZLIB::ZLIB)
    enable_language(C)
    fusde_fetch(zlib https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
      9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23)
    fusde_source_library(fusde_zlib ${source} adler32.c crc32.c deflate.c gzclose.c gzlib.c gzread.c gzwrite.c
      inffast.c inflate.c inftrees.c trees.c zutil.c)
    target_compile_definitions(fusde_zlib PRIVATE HAVE_UNISTD_H)
    set(FUSDE_ZLIB fusde_zlib)
  endif()

  find_library(FUSDE_LIBCSV csv)
  find_path(FUSDE_LIBCSV_INCLUDE csv.h)
  if(FUSDE_LIBCSV AND FUSDE_LIBCSV_INCLUDE)
    fusde_header_library(fusde_libcsv ${FUSDE_LIBCSV_INCLUDE})
    target_link_libraries(fusde_libcsv INTERFACE ${FUSDE_LIBCSV})
  else()
    enable_language(C)
    fusde_fetch(libcsv https://downloads.sourceforge.net/project/libcsv/libcsv/libcsv-3.0.3/libcsv-3.0.3.tar.gz
      d9c0431cb803ceb9896ce74f683e6e5a0954e96ae1d9e4028d6e0f967bebd7e4)
    fusde_source_library(fusde_libcsv ${source} libcsv.c)
  endif()
endif()
