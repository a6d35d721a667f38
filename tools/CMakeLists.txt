file(GLOB sources CONFIGURE_DEPENDS fusec/*.cpp)
list(FILTER sources EXCLUDE REGEX /Main.cpp$)
add_library(fusec_command STATIC ${sources})
target_include_directories(fusec_command PUBLIC fusec)
target_link_libraries(fusec_command PUBLIC fusec_npy fusec_ops fusec_tuning fusec_verify)
set_source_files_properties(fusec/Run.cpp PROPERTIES
  COMPILE_DEFINITIONS FUSEC_VERSION="${PROJECT_VERSION}")

add_executable(fusec fusec/Main.cpp)
target_link_libraries(fusec PRIVATE fusec_command)

add_executable(fusec-opt fusec-opt/Main.cpp)
target_link_libraries(fusec-opt PRIVATE fusec_passes MLIROptLib)

foreach(tool fusec_command fusec fusec-opt)
  target_precompile_headers(${tool} REUSE_FROM fusec_precompiled)
endforeach()
