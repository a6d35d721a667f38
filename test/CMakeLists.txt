if(NOT WIN32)
  add_subdirectory(fuzz)
  add_subdirectory(ptxsim)
endif()
add_subdirectory(runtime)
if(FUSEC_BUILD_COMPILER)
  add_subdirectory(artifact)
  add_subdirectory(ops)
  add_subdirectory(tools)
  add_custom_target(check-lit USES_TERMINAL DEPENDS fusec-emit fusec-opt
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/lit --succinct --verbose
      ${CMAKE_CURRENT_SOURCE_DIR} -Dtools=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
      -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR} -Dscratch=${CMAKE_CURRENT_BINARY_DIR}/lit
    VERBATIM)
endif()
