# Writes embedded_headers.hpp in the current build folder, with the text of each header for NVRTC. The arguments are
# pairs: a folder, and the name by which a header in it is included.
function(fusde_embed_headers)
  while(ARGN)
    list(POP_FRONT ARGN folder name)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${name})
    file(READ ${folder}/${name} text)
    string(APPEND names "\"${name}\",\n")
    string(APPEND texts "R\"header(${text})header\",\n")
  endwhile()
  file(CONFIGURE OUTPUT embedded_headers.hpp @ONLY CONTENT
    "constexpr const char* kHeaderNames[]{\n@names@};\nconstexpr const char* kHeaderTexts[]{\n@texts@};\n")
endfunction()
