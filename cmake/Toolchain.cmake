# Finds LLVM 22. Unless the user has chosen a compiler, takes that LLVM's clang and lld, which
# build fusec in the least time. Included before project().

function(fusec_is_llvm_22 result config)
  execute_process(COMMAND ${config} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(NOT version MATCHES "^22\\.")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(FUSEC_LLVM_CONFIG NAMES $ENV{LLVM_CONFIG} llvm-config-22 llvm-config
  VALIDATOR fusec_is_llvm_22 DOC "LLVM 22's llvm-config")
if(NOT FUSEC_LLVM_CONFIG)
  return()
endif()
execute_process(COMMAND ${FUSEC_LLVM_CONFIG} --prefix
  OUTPUT_VARIABLE llvm OUTPUT_STRIP_TRAILING_WHITESPACE)
list(APPEND CMAKE_PREFIX_PATH ${llvm})

if(NOT (CMAKE_CXX_COMPILER OR CMAKE_TOOLCHAIN_FILE OR DEFINED ENV{CXX}
        OR DEFINED ENV{CMAKE_TOOLCHAIN_FILE}) AND EXISTS ${llvm}/bin/clang++)
  set(CMAKE_C_COMPILER ${llvm}/bin/clang CACHE STRING "The C compiler")
  set(CMAKE_CXX_COMPILER ${llvm}/bin/clang++ CACHE STRING "The C++ compiler")
  if(EXISTS ${llvm}/bin/ld.lld)
    foreach(kind EXE SHARED MODULE)
      set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
    endforeach()
  endif()
endif()
