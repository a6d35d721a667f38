# Lets a shared runtime that is built on a new glibc run on 2.28.
#
# glibc 2.34 moved these functions into libc.so.6 and gave them new versions, which the linker
# would demand. It finds them first in stand-ins for the libraries that they came from, without a
# version. Every glibc has libraries of those names, and the stand-ins are not installed.
include(CheckCSourceCompiles)
check_c_source_compiles([[
#include <features.h>
int main(void) { return sizeof(char[__GLIBC_MINOR__ >= 34 ? 1 : -1]); }
]] FUSEC_GLIBC_IS_MERGED)
if(NOT FUSEC_GLIBC_IS_MERGED)
  return()
endif()

function(fusec_link_stand_in name soname)
  list(TRANSFORM ARGN REPLACE ".+" "void \\0(void) {}\n")
  string(JOIN "" code ${ARGN})
  file(CONFIGURE OUTPUT ${name}.c CONTENT "${code}")
  set(target fusec_${name}_stand_in)
  add_library(${target} MODULE ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  target_compile_options(${target} PRIVATE -w -fno-builtin)
  target_link_options(${target} PRIVATE LINKER:-soname,${soname})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(fusec_runtime ${target})
  target_link_libraries(fusec_runtime PRIVATE $<TARGET_FILE:${target}>)
endfunction()

fusec_link_stand_in(dl libdl.so.2 dladdr dlclose dlerror dlopen dlsym)
fusec_link_stand_in(pthread libpthread.so.0
  pthread_create pthread_join pthread_once pthread_sigmask)
# This keeps their folder out of the runtime's search path.
set_target_properties(fusec_runtime PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
