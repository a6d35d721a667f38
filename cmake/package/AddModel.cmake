# fusec_add_model(NAME MODEL FILE.onnx [SHARED] [OUTPUT_DIRECTORY FOLDER]
#                 [OPTIONS COMPILER-OPTIONS...] [DEPENDS FILES...])
#
# Compiles a model whenever it, its external data, the options or the compiler change. Linking
# the target NAME gives NAME.h and the static runtime, and puts the model into the program. With
# SHARED it gives the shared runtime instead, and the program loads FOLDER/libNAME.so itself.
cmake_policy(VERSION 3.21...3.25)

function(fusec_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg SHARED "MODEL;OUTPUT_DIRECTORY" "OPTIONS;DEPENDS")
  if(NOT arg_MODEL OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: fusec_add_model(NAME MODEL FILE.onnx [SHARED] "
      "[OUTPUT_DIRECTORY FOLDER] [OPTIONS ...] [DEPENDS ...])")
  endif()
  if(NOT FUSEC_COMPILER)
    message(FATAL_ERROR "fusec_add_model needs the compiler: put fusec on the PATH, or pass "
      "-DFUSEC_COMPILER=/path/to/fusec.")
  endif()

  string(MAKE_C_IDENTIFIER ${target} name)
  cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE OUTPUT_VARIABLE model)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.fusec")
  if(DEFINED arg_OUTPUT_DIRECTORY)
    cmake_path(ABSOLUTE_PATH arg_OUTPUT_DIRECTORY BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
      NORMALIZE OUTPUT_VARIABLE folder)
  endif()
  set(depfile "${CMAKE_CURRENT_BINARY_DIR}/${target}.fusec.d")
  set(options --quiet --name ${name})
  if(CMAKE_CROSSCOMPILING)
    list(APPEND options --triple ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
  endif()
  if(arg_SHARED)
    set(library "${folder}/lib${name}.so")
    set(links fusec::runtime)
  else()
    set(library "${folder}/lib${name}.a")
    set(links "${library}" fusec::runtime_static)
    list(APPEND options --static)
  endif()

  add_custom_command(OUTPUT "${library}" "${folder}/${name}.h"
    COMMAND "${FUSEC_COMPILER}" "${model}" -o "${folder}" --depfile "${depfile}"
      ${options} ${arg_OPTIONS}
    DEPENDS "${model}" "${FUSEC_COMPILER}" ${arg_DEPENDS}
    DEPFILE "${depfile}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${target}"
    VERBATIM)
  add_custom_target(${target}_compile ALL DEPENDS "${library}")

  add_library(${target} INTERFACE)
  add_dependencies(${target} ${target}_compile)
  target_include_directories(${target} INTERFACE "${folder}")
  target_link_libraries(${target} INTERFACE ${links})
  set_target_properties(${target} PROPERTIES FUSEC_LIBRARY "${library}")
endfunction()
