file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(fusec_runtime SHARED ${sources})
add_library(fusec_runtime_static STATIC ${sources})
target_include_directories(fusec_runtime PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)

# The code uses only the header-only parts of the C++ library, so a C program links without it.
# That rules out what may throw, such as string_view's starts_with.
set_target_properties(fusec_runtime fusec_runtime_static PROPERTIES
  LINKER_LANGUAGE C
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  POSITION_INDEPENDENT_CODE ON
)
if(NOT MSVC)
  # A run's time goes to the artifact's kernels, and most of this code checks and explains.
  set(options -fno-exceptions -fno-rtti $<$<NOT:$<CONFIG:Debug>>:-Os>)
  target_compile_options(fusec_runtime PRIVATE ${options})
  target_compile_options(fusec_runtime_static PRIVATE ${options})
endif()
set_target_properties(fusec_runtime PROPERTIES EXPORT_NAME runtime)

# The static library exports nothing, so that each plug-in in a process calls its own copy.
target_compile_definitions(fusec_runtime_static PRIVATE FUSEC_API=)
set_target_properties(fusec_runtime_static PROPERTIES
  EXPORT_NAME runtime_static
  OUTPUT_NAME fusec_runtime
  ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
  UNITY_BUILD ON
  UNITY_BUILD_BATCH_SIZE 0
)

# A unity build would inline this into every message.
set_source_files_properties(Failure.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(WIN32)
  set(system_libraries synchronization)
  target_compile_definitions(fusec_runtime PRIVATE "FUSEC_API=__declspec(dllexport)")
elseif(APPLE)
  set(system_libraries "")
  # Frame pointers suffice there.
  target_compile_options(fusec_runtime PRIVATE -fno-unwind-tables -fno-asynchronous-unwind-tables)
  target_link_options(fusec_runtime PRIVATE LINKER:-dead_strip,-dead_strip_dylibs)
else()
  set(system_libraries -pthread m ${CMAKE_DL_LIBS})
  # Zig refuses these in the form that LINKER: gives them.
  target_link_options(fusec_runtime PRIVATE
    -Wl,--as-needed
    # Binding a function on its first call could take the loader's lock during a run.
    -Wl,-z,now
    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  )
  set_target_properties(fusec_runtime PROPERTIES
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  if(ANDROID)
    # Google Play requires it, and the NDK does it only from r28 on.
    target_link_options(fusec_runtime PRIVATE -Wl,-z,max-page-size=16384)
  endif()
  include(system/OldGlibc.cmake)
endif()
target_link_libraries(fusec_runtime PRIVATE ${system_libraries})
target_link_libraries(fusec_runtime_static INTERFACE ${system_libraries})
