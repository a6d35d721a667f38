find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fusec_runtime SHARED ${sources})
target_include_directories(fusec_runtime PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(fusec_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(fusec_runtime PROPERTIES
  EXPORT_NAME runtime
  CXX_VISIBILITY_PRESET hidden
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
)

# The code uses only the header-only parts of the C++ library, so --as-needed leaves just libc.
# That rules out what may throw, such as string_view's starts_with.
target_compile_options(fusec_runtime PRIVATE -fno-exceptions -fno-rtti)
target_link_options(fusec_runtime PRIVATE
  LINKER:--as-needed
  # Binding a function on its first call could take the loader's lock during a run.
  LINKER:-z,now
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
)

# The same objects. A C program links them without the C++ library.
add_library(fusec_runtime_static STATIC $<TARGET_OBJECTS:fusec_runtime>)
target_link_libraries(fusec_runtime_static INTERFACE -pthread m ${CMAKE_DL_LIBS})
set_target_properties(fusec_runtime_static PROPERTIES
  EXPORT_NAME runtime_static
  OUTPUT_NAME fusec_runtime
  ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
)
