# CMake sets this only if the build machine is a Mac. Without it, a program can't find its libraries.
set(CMAKE_SHARED_LIBRARY_RUNTIME_C_FLAG -Wl,-rpath,)
