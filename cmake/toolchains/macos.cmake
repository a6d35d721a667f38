# Builds for macOS 11 or newer on Apple's processors.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_target aarch64-macos.11.0)
include(${CMAKE_CURRENT_LIST_DIR}/Zig.cmake)

# Apple's ABI requires frame pointers, which Zig would omit.
foreach(language C CXX)
  string(APPEND CMAKE_${language}_FLAGS_INIT " -fno-omit-frame-pointer")
endforeach()

set(CMAKE_USER_MAKE_RULES_OVERRIDE ${CMAKE_CURRENT_LIST_DIR}/MacosRules.cmake)

# CMake demands this tool, but never runs it if files are linked as they will be installed.
set(CMAKE_INSTALL_NAME_TOOL install_name_tool CACHE FILEPATH "")
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
