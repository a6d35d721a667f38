# Builds for macOS 11 or newer on Apple's processors.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_target aarch64-macos.11.0)
include(${CMAKE_CURRENT_LIST_DIR}/Zig.cmake)

# Without install_name_tool, libraries are linked as they will be installed.
set(CMAKE_INSTALL_NAME_TOOL install_name_tool CACHE FILEPATH "")
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
