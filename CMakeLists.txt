cmake_minimum_required(VERSION 3.25)

option(FUSEC_BUILD_COMPILER "Build the compiler, which needs LLVM, MLIR and Protobuf" ON)
option(FUSEC_BUILD_PYTHON "Build the Python package, which needs nanobind" ${FUSEC_BUILD_COMPILER})
option(FUSEC_BUILD_TESTS "Build the tests, which need GoogleTest" ${FUSEC_BUILD_COMPILER})
option(FUSEC_STATIC_LLVM "Link LLVM and Protobuf into the programs, as the wheel does" OFF)

if(FUSEC_BUILD_COMPILER)
  include(cmake/Toolchain.cmake)
endif()
project(fusec VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The default keeps assertions: distributions build LLVM without them, so those in its headers are
# the only guard against a wrong cast.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
include_directories(include)

find_package(Python 3.11 COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)

add_subdirectory(runtime)
add_subdirectory(tools/fusec-run)
if(FUSEC_BUILD_COMPILER)
  include(cmake/Compiler.cmake)
  add_subdirectory(lib)
  add_subdirectory(passes)
  add_subdirectory(tools)
endif()
if(FUSEC_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(FUSEC_BUILD_TESTS)
  add_subdirectory(test)
endif()
include(cmake/Install.cmake)
