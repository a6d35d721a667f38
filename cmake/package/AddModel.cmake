# Two ways to make a target of a model. Linking the target NAME gives NAME.h and the static runtime,
# and puts the model into the program. With SHARED it gives the shared runtime instead, and the
# program loads the library itself. The target's property FUSEC_LIBRARY is that library's path.
cmake_policy(VERSION 3.21...3.25)
include("${CMAKE_CURRENT_LIST_DIR}/Systems.cmake")

function(_fusec_model_target target library shared)
  cmake_path(GET library PARENT_PATH folder)
  add_library(${target} INTERFACE)
  target_include_directories(${target} INTERFACE "${folder}")
  if(shared)
    target_link_libraries(${target} INTERFACE fusec::runtime)
  else()
    target_link_libraries(${target} INTERFACE "${library}" fusec::runtime_static)
  endif()
  set_target_properties(${target} PROPERTIES FUSEC_LIBRARY "${library}")
endfunction()

# fusec_add_model(NAME MODEL FILE.onnx [SHARED] [OUTPUT_DIRECTORY FOLDER]
#                 [OPTIONS COMPILER-OPTIONS...] [DEPENDS FILES...])
#
# Compiles a model whenever it, its external data, the options or the compiler change.
function(fusec_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg SHARED "MODEL;OUTPUT_DIRECTORY" "OPTIONS;DEPENDS")
  if(NOT arg_MODEL OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: fusec_add_model(NAME MODEL FILE.onnx [SHARED] "
      "[OUTPUT_DIRECTORY FOLDER] [OPTIONS ...] [DEPENDS ...])")
  endif()
  # For add_subdirectory(); an installed package has already looked.
  find_program(FUSEC_COMPILER fusec NO_CMAKE_FIND_ROOT_PATH)
  if(NOT FUSEC_COMPILER)
    message(FATAL_ERROR "fusec_add_model needs the compiler: put fusec on the PATH, or pass "
      "-DFUSEC_COMPILER=/path/to/fusec. It runs on Linux; elsewhere, use fusec_import_model.")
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
  if(NOT arg_SHARED)
    list(APPEND options --static)
  endif()
  set(triple "") # The compiler's own machine.
  if(";${arg_OPTIONS}" MATCHES ".*;--triple[;=]([^;]*)")
    set(triple "${CMAKE_MATCH_1}")
  elseif(CMAKE_CROSSCOMPILING OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
    _fusec_toolchain_triple(triple)
    list(APPEND options --triple ${triple})
  endif()
  if(triple MATCHES "^wasm")
    message(FATAL_ERROR "--triple ${triple} writes a JavaScript module, which CMake can't link.")
  endif()
  _fusec_library_file(file ${name} "${triple}" ${arg_SHARED})

  add_custom_command(OUTPUT "${folder}/${file}" "${folder}/${name}.h"
    COMMAND "${FUSEC_COMPILER}" "${model}" -o "${folder}" --depfile "${depfile}"
      ${options} ${arg_OPTIONS}
    DEPENDS "${model}" "${FUSEC_COMPILER}" ${arg_DEPENDS}
    DEPFILE "${depfile}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${target}"
    VERBATIM)
  add_custom_target(${target}_compile ALL DEPENDS "${folder}/${file}")
  _fusec_model_target(${target} "${folder}/${file}" ${arg_SHARED})
  add_dependencies(${target} ${target}_compile)
endfunction()

# fusec_import_model(NAME DIRECTORY FOLDER [SHARED])
#
# Takes a model that fusec has already compiled into FOLDER, with --name NAME.
function(fusec_import_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg SHARED DIRECTORY "")
  if(NOT arg_DIRECTORY OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: fusec_import_model(NAME DIRECTORY FOLDER [SHARED])")
  endif()
  string(MAKE_C_IDENTIFIER ${target} name)
  cmake_path(ABSOLUTE_PATH arg_DIRECTORY NORMALIZE OUTPUT_VARIABLE folder)
  _fusec_toolchain_triple(triple)
  _fusec_library_file(file ${name} ${triple} ${arg_SHARED})
  cmake_path(APPEND folder ${file} OUTPUT_VARIABLE library)
  cmake_path(APPEND folder ${name}.h OUTPUT_VARIABLE header)

  set(problem "")
  if(NOT IS_DIRECTORY "${folder}")
    set(problem "does not exist")
  elseif(NOT EXISTS "${header}")
    set(problem "has no ${name}.h")
  else()
    # The header says which library it goes with: NAME.lib may be a DLL's import library.
    file(STRINGS "${header}" written REGEX "^#define FUSEC_${name}_LIBRARY ")
    string(REGEX REPLACE ".*\"(.*)\".*" "\\1" written "${written}")
    if(written AND NOT written STREQUAL file)
      set(problem "holds ${written}, not ${file}")
    elseif(NOT EXISTS "${library}")
      set(problem "has no ${file}")
    else()
      _fusec_library_system(system "${library}")
      if(NOT triple MATCHES "^${system}")
        set(problem "holds a ${file} for ${system}")
      endif()
    endif()
  endif()
  if(problem)
    set(command "fusec MODEL.onnx -o FOLDER --name ${name} --triple ${triple}")
    if(NOT arg_SHARED)
      string(APPEND command " --static")
    endif()
    message(FATAL_ERROR "The folder ${folder} ${problem}. For this build, compile the model with:\n"
      "  ${command}")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
  _fusec_model_target(${target} "${library}" ${arg_SHARED})
endfunction()
