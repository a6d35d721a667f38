find_package(GTest REQUIRED)

add_executable(fusec-artifact-test DescriptorTest.cpp)
target_link_libraries(fusec-artifact-test PRIVATE fusec_artifact MLIRIR GTest::gtest_main)
