# Every build compiles the fuzz targets. Only that of scripts/fuzz links them, with libFuzzer.
option(FUSEC_LINK_FUZZERS "Link the fuzz targets, which needs Clang's libFuzzer" OFF)

function(fusec_fuzzer name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  if(FUSEC_LINK_FUZZERS)
    add_executable(${name} ${arg_SOURCES})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${arg_SOURCES})
  endif()
  target_link_libraries(${name} PRIVATE ${arg_LINK})
endfunction()

fusec_fuzzer(fuzz-npy SOURCES Npy.cpp LINK fusec_npy)
if(FUSEC_BUILD_COMPILER)
  fusec_fuzzer(fuzz-import SOURCES Import.cpp Mutator.cpp LINK fusec_import fusec_onnx)
  target_precompile_headers(fuzz-import REUSE_FROM fusec_precompiled)
endif()
