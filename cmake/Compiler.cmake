# What every target that uses LLVM and MLIR shares.

if(FUSEC_STATIC_LLVM)
  list(PREPEND CMAKE_FIND_LIBRARY_SUFFIXES .a)
endif()
find_package(LLVM 22.1 REQUIRED CONFIG)
find_package(MLIR REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/mlir)
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
if(FUSEC_STATIC_LLVM)
  include(${CMAKE_CURRENT_LIST_DIR}/StaticLlvm.cmake)
endif()

add_library(fusec_llvm INTERFACE)
target_include_directories(fusec_llvm SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${LLD_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(fusec_llvm INTERFACE -fno-rtti)
endif()

# fusec_tablegen(SOURCE OUTPUT FLAGS...): both paths are relative to include/fusec.
function(fusec_tablegen source output)
  set(path ${PROJECT_BINARY_DIR}/include/fusec/${output})
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${path} DEPFILE ${path}.d
    DEPENDS ${PROJECT_SOURCE_DIR}/include/fusec/${source}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${ARGN} -I ${LLVM_INCLUDE_DIR}
      -I ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/include/fusec/${source}
      -o ${path} -d ${path}.d --write-if-changed)
  string(MAKE_C_IDENTIFIER fusec_${output} target)
  add_custom_target(${target} DEPENDS ${path})
  add_dependencies(fusec_llvm ${target})
endfunction()

fusec_tablegen(Graph/Ops.td Graph/Dialect.h.inc --gen-dialect-decls --dialect=fc)
fusec_tablegen(Graph/Ops.td Graph/Dialect.cpp.inc --gen-dialect-defs --dialect=fc)
fusec_tablegen(Graph/Attributes.td Graph/Enums.h.inc --gen-enum-decls)
fusec_tablegen(Graph/Attributes.td Graph/Enums.cpp.inc --gen-enum-defs)
fusec_tablegen(Graph/Schedules.td Graph/Attributes.h.inc --gen-attrdef-decls)
fusec_tablegen(Graph/Schedules.td Graph/Attributes.cpp.inc --gen-attrdef-defs)
fusec_tablegen(Graph/Schedules.td Graph/Schedules.h.inc --gen-attr-interface-decls)
fusec_tablegen(Graph/Schedules.td Graph/Schedules.cpp.inc --gen-attr-interface-defs)
fusec_tablegen(Graph/Interfaces.td Graph/Interfaces.h.inc --gen-op-interface-decls)
fusec_tablegen(Graph/Interfaces.td Graph/Interfaces.cpp.inc --gen-op-interface-defs)
fusec_tablegen(Graph/Ops.td Graph/Ops.h.inc --gen-op-decls)
fusec_tablegen(Graph/Ops.td Graph/Ops.cpp.inc --gen-op-defs)

# Sets FOLDER to where the build's Python has PACKAGE, or to nothing.
function(fusec_find_python_package package folder)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${folder} "${found}" PARENT_SCOPE)
endfunction()

# Parsing MLIR's headers takes ten times as long as compiling a typical file.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
add_library(fusec_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(fusec_precompiled PRIVATE fusec_llvm)
set(FUSEC_COMMON_HEADERS
  <llvm/ADT/TypeSwitch.h>
  <llvm/Support/FormatVariadic.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/IR/Builders.h>
  <mlir/IR/IRMapping.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>)
target_precompile_headers(fusec_precompiled PRIVATE ${FUSEC_COMMON_HEADERS})

# fusec_library(NAME [PRECOMPILE HEADERS...] LINK LIBRARIES...), of every source in and below the
# current folder.
function(fusec_library name)
  cmake_parse_arguments(arg "" "" "PRECOMPILE;LINK" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC fusec_llvm ${arg_LINK})
  if(arg_PRECOMPILE)
    target_precompile_headers(${name} PRIVATE ${FUSEC_COMMON_HEADERS} ${arg_PRECOMPILE})
  else()
    target_precompile_headers(${name} REUSE_FROM fusec_precompiled)
  endif()
endfunction()
