add_library(fusec_npy STATIC Npy.cpp)
target_include_directories(fusec_npy PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

add_executable(fusec-run
  Inputs.cpp Main.cpp Options.cpp Profile.cpp ProgressBar.cpp Save.cpp Trace.cpp)
target_link_libraries(fusec-run PRIVATE fusec_npy fusec_runtime)
target_compile_definitions(fusec-run PRIVATE FUSEC_VERSION="${PROJECT_VERSION}")
if(MINGW)
  enable_language(RC)
  target_sources(fusec-run PRIVATE utf8.rc)
elseif(WIN32)
  target_sources(fusec-run PRIVATE utf8.manifest)
endif()
