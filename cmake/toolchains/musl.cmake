# Builds for Linux on x86-64 with musl, as Alpine has it.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(zig_target x86_64-linux-musl)
include(${CMAKE_CURRENT_LIST_DIR}/Zig.cmake)

# Zig would link a program statically, and such a program can't load a model.
set(CMAKE_EXE_LINKER_FLAGS_INIT -dynamic)
