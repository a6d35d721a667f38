find_package(GTest REQUIRED)

add_executable(fusec-ptxsim-test CheckTest.cpp DriverTest.cpp InstructionTest.cpp NvccTest.cpp)
target_link_libraries(fusec-ptxsim-test PRIVATE ptxsim GTest::gmock_main Threads::Threads)
# An RPATH, unlike a RUNPATH, comes before a real driver in LD_LIBRARY_PATH.
target_link_options(fusec-ptxsim-test PRIVATE LINKER:--disable-new-dtags)

# Compiles NAME.cu to PTX, whose path the tests get as the macro `macro`.
function(add_ptx name macro)
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
  add_custom_command(OUTPUT ${ptx} VERBATIM
    DEPENDS ${name}.cu ${PROJECT_SOURCE_DIR}/requirements/cute.txt
    COMMAND ${PTXSIM_NVCC} --ptx -std=c++17 -DNDEBUG ${ARGN}
      ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu -o ${ptx}
  )
  target_sources(fusec-ptxsim-test PRIVATE ${ptx})
  set_property(SOURCE NvccTest.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${macro}="${ptx}")
endfunction()

find_program(PTXSIM_NVCC nvcc HINTS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin)
# scripts/build puts them there.
find_path(PTXSIM_CUTE cute/tensor.hpp
  HINTS ${PROJECT_SOURCE_DIR}/build/cute/cutlass_library/source/include
)
if(PTXSIM_NVCC)
  add_ptx(Textbook TEXTBOOK_PTX -arch=compute_75)
  add_ptx(Cooperating COOPERATING_PTX -arch=compute_90)
endif()
if(PTXSIM_NVCC AND PTXSIM_CUTE)
  add_ptx(Cute CUTE_PTX -arch=compute_80 --expt-relaxed-constexpr -I${PTXSIM_CUTE})
else()
  message(STATUS "No nvcc or no CuTe headers: the simulator's tests against them will be skipped")
endif()
