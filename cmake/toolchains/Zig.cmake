# The part of a toolchain file that has Zig's clang build for `zig_target`. Zig comes with the
# headers and libraries of each system: `pip install ziglang`, or put `zig` on the PATH.
if(NOT FUSEC_ZIG)
  execute_process(COMMAND python3 -c "import ziglang; print(ziglang.__path__[0])"
    OUTPUT_VARIABLE zig_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_program(FUSEC_ZIG zig HINTS ${zig_folder} REQUIRED)
endif()
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES FUSEC_ZIG)

set(CMAKE_C_COMPILER ${FUSEC_ZIG} cc -target ${zig_target})
set(CMAKE_CXX_COMPILER ${FUSEC_ZIG} c++ -target ${zig_target})
set(CMAKE_AR ${FUSEC_ZIG} CACHE FILEPATH "")
# Zig's archives have their index, and GNU's ranlib would damage one for Apple.
set(CMAKE_RANLIB "" CACHE FILEPATH "")
foreach(language C CXX)
  set(CMAKE_${language}_ARCHIVE_CREATE "<CMAKE_AR> ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_APPEND "<CMAKE_AR> ar qs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_FINISH "")
  # Unlike other compilers, it adds a sanitizer and debug information unless it is told not to.
  set(CMAKE_${language}_FLAGS_INIT "-fno-sanitize=undefined -g0")
endforeach()
# So it does with checks in the C++ headers, which the runtime can't link.
string(APPEND CMAKE_CXX_FLAGS_INIT
  " -U_LIBCPP_HARDENING_MODE -D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE")

# Zig builds its C++ library the first time that it links C++, which takes a minute or two. CMake's
# own checks of the compiler need not cause that.
set(CMAKE_CXX_COMPILER_ID_FLAGS_ALWAYS -c)
set(CMAKE_CXX_COMPILER_FORCED ON)
set(CMAKE_CXX_SIZEOF_DATA_PTR 8)
