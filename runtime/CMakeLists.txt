find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fusec_runtime SHARED ${sources})
target_include_directories(fusec_runtime PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(fusec_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(fusec_runtime PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
)

# The code uses only the header-only parts of the C++ library, so --as-needed leaves just libc.
target_compile_options(fusec_runtime PRIVATE -fno-exceptions -fno-rtti)
target_link_options(fusec_runtime PRIVATE
  LINKER:--as-needed
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
)
