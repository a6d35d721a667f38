find_package(GTest REQUIRED)

# The manual's example is the body of a test.
set(page ${PROJECT_SOURCE_DIR}/docs/fused-operators.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX MATCH "```cpp\n([^`]*)" block "${text}")
file(CONFIGURE OUTPUT Example.inc CONTENT "${CMAKE_MATCH_1}" @ONLY)

add_executable(fusec-ops-test OpsTest.cpp)
target_include_directories(fusec-ops-test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fusec-ops-test PRIVATE fusec_ops GTest::gtest_main)
