if(CMAKE_CROSSCOMPILING)
  set(FUSEC_GTEST_SOURCES /usr/src/googletest CACHE PATH "The sources of GoogleTest")
  add_subdirectory(${FUSEC_GTEST_SOURCES} googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()
find_package(Threads REQUIRED)

# Hand-written artifacts, so that the runtime is tested without the compiler.
function(add_test_library name)
  add_library(fusec_test_${name} MODULE affine.c)
  target_compile_definitions(fusec_test_${name} PRIVATE ${ARGN})
  # Otherwise a DLL would end with symbols that nothing needs.
  target_link_options(fusec_test_${name} PRIVATE $<$<BOOL:${WIN32}>:-s>)
  set_target_properties(fusec_test_${name} PROPERTIES
    C_STANDARD 99
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  )
  add_dependencies(fusec-runtime-test fusec_test_${name})
endfunction()

file(GLOB system_layer CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/system/*.cpp)
add_executable(fusec-runtime-test
  affine.c
  embed.c
  BlocksTest.cpp
  CancelTest.cpp
  CppTest.cpp
  LoaderTest.cpp
  ObserverTest.cpp
  PackTest.cpp
  RunTest.cpp
  StreamTest.cpp
  ThreadPoolTest.cpp
  WorkersTest.cpp
  WorkspaceTest.cpp
  # The library does not export these.
  ${PROJECT_SOURCE_DIR}/runtime/Failure.cpp
  ${PROJECT_SOURCE_DIR}/runtime/Processor.cpp
  ${PROJECT_SOURCE_DIR}/runtime/ThreadPool.cpp
  ${system_layer}
)
target_include_directories(fusec-runtime-test PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
target_compile_definitions(fusec-runtime-test PRIVATE
  TEST_LIBRARIES="${CMAKE_CURRENT_BINARY_DIR}" LIBRARY_SUFFIX="${CMAKE_SHARED_MODULE_SUFFIX}")
target_compile_options(fusec-runtime-test PRIVATE $<$<COMPILE_LANGUAGE:C>:-pedantic-errors>)
target_link_libraries(fusec-runtime-test PRIVATE
  fusec_runtime GTest::gtest_main Threads::Threads ${CMAKE_DL_LIBS}
)
set_target_properties(fusec-runtime-test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

add_test_library(twice SCALE=2)
add_test_library(thrice SCALE=3)
add_test_library(foreign NO_NOTE)

if(WIN32)
  target_link_libraries(fusec-runtime-test PRIVATE synchronization)
  return()
endif()

target_sources(fusec-runtime-test PRIVATE Allocators.cpp AllocationTest.cpp ForkTest.cpp LinuxTest.cpp)
add_test_library(cpu_and_cuda WITH_CUDA)

# test_robustness.py and test_streaming.py give it compiled models.
add_executable(fusec-stress Allocators.cpp Stress.cpp)
target_link_libraries(fusec-stress PRIVATE fusec_npy fusec_runtime Threads::Threads ${CMAKE_DL_LIBS})

add_executable(fusec-cuda-test affine.c CudaStreamTest.cpp CudaTest.cpp
  $<TARGET_OBJECTS:fusec_runtime>)
target_include_directories(fusec-cuda-test PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
target_compile_definitions(fusec-cuda-test PRIVATE WITH_CUDA)
target_link_libraries(fusec-cuda-test PRIVATE
  ptxsim GTest::gtest_main Threads::Threads ${CMAKE_DL_LIBS}
)
# An RPATH, unlike a RUNPATH, comes before a real driver in LD_LIBRARY_PATH. The runtime's dlopen
# then finds the simulator already loaded.
target_link_options(fusec-cuda-test PRIVATE LINKER:--disable-new-dtags)

find_path(FUSEC_CUDA_HEADERS cuda.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(FUSEC_CUDA_HEADERS)
  target_sources(fusec-cuda-test PRIVATE CudaApiCheck.cpp)
  target_include_directories(fusec-cuda-test SYSTEM PRIVATE ${FUSEC_CUDA_HEADERS})
else()
  message(STATUS "No cuda.h: the runtime's driver declarations are not checked against it")
endif()
