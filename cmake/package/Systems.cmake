# The systems that fusec compiles for, as CMake sees them.
include(CheckSymbolExists)

# Sets `result` to the --triple of the current toolchain.
function(_fusec_toolchain_triple result)
  # CMAKE_SYSTEM_PROCESSOR comes last: under Xcode and Visual Studio it is the build machine's.
  set(processors ${CMAKE_ANDROID_ARCH_ABI} ${CMAKE_C_COMPILER_ARCHITECTURE_ID}
    ${CMAKE_CXX_COMPILER_ARCHITECTURE_ID} ${CMAKE_SYSTEM_PROCESSOR} unknown)
  if(APPLE AND CMAKE_OSX_ARCHITECTURES)
    list(JOIN CMAKE_OSX_ARCHITECTURES + processors)
  endif()
  list(GET processors 0 processor)
  string(TOLOWER ${processor} processor)
  if(processor MATCHES "^(amd64|x64)$")
    set(processor x86_64)
  elseif(processor MATCHES "^(arm64|arm64-v8a)$")
    set(processor aarch64)
  endif()

  string(TOLOWER "${CMAKE_SYSTEM_NAME}" system)
  if(system STREQUAL "windows" AND MINGW)
    set(system windows-gnu)
  elseif(system STREQUAL "windows")
    set(system windows-msvc)
  elseif(system STREQUAL "darwin")
    set(system apple-macos)
  elseif(system STREQUAL "ios" AND CMAKE_OSX_SYSROOT MATCHES "[Ss]imulator")
    set(system apple-ios-simulator)
  elseif(system STREQUAL "ios")
    set(system apple-ios)
  elseif(system STREQUAL "android")
    set(system linux-android)
  elseif(system STREQUAL "linux")
    set(system linux-gnu)
    # A project that only compiles models has no C library to ask.
    if(CMAKE_C_COMPILER_LOADED OR CMAKE_CXX_COMPILER_LOADED)
      set(CMAKE_REQUIRED_QUIET ON)
      check_symbol_exists(__GLIBC__ stdlib.h _FUSEC_HAS_GLIBC)
      if(NOT _FUSEC_HAS_GLIBC)
        set(system linux-musl)
      endif()
    endif()
  endif()
  string(REPLACE aarch64-apple arm64-apple triple ${processor}-${system})

  set(known
    x86_64-linux-gnu x86_64-linux-musl x86_64-linux-android
    aarch64-linux-gnu aarch64-linux-musl aarch64-linux-android
    x86_64-windows-msvc x86_64-windows-gnu aarch64-windows-msvc
    x86_64-apple-macos arm64-apple-macos arm64-apple-ios)
  if(CMAKE_SIZEOF_VOID_P EQUAL 4)
    string(APPEND triple " with 32-bit pointers")
  endif()
  if(NOT triple IN_LIST known)
    list(JOIN known ", " known)
    message(FATAL_ERROR "This build is for ${triple}, but fusec compiles for one of: ${known}.")
  endif()
  set(${result} ${triple} PARENT_SCOPE)
endfunction()

# Sets `result` to the name of the library that fusec writes. A user may spell `triple` as LLVM does.
function(_fusec_library_file result name triple shared)
  if(triple MATCHES "windows|win32|mingw" AND shared)
    set(file ${name}.dll)
  elseif(triple MATCHES "windows|win32" AND NOT triple MATCHES "gnu")
    set(file ${name}.lib)
  elseif(NOT shared)
    set(file lib${name}.a)
  elseif(triple MATCHES "macos|darwin|ios")
    set(file lib${name}.dylib)
  else()
    set(file lib${name}.so)
  endif()
  set(${result} ${file} PARENT_SCOPE)
endfunction()

# Sets `result` to the start of the triples that a library suits, from the first ELF, COFF or Mach-O
# header in it. File names don't tell the processor, and most systems call an archive libNAME.a.
function(_fusec_library_system result library)
  set(elf 7f454c46............................)
  set(coff "(50450000|600a)") # The end of a DLL's signature, or of an archive's header for a member.
  set(platform .*3200000...000000) # LC_BUILD_VERSION and its size.
  set(rows
    ${elf}3e00 x86_64-linux
    ${elf}b700 aarch64-linux
    cffaedfe07000001 x86_64-apple-macos
    cffaedfe0c000001${platform}01000000 arm64-apple-macos
    cffaedfe0c000001${platform}02000000 arm64-apple-ios
    ${coff}6486 x86_64-windows
    ${coff}64aa aarch64-windows)
  file(READ "${library}" start LIMIT 2048 HEX)
  while(rows)
    list(POP_FRONT rows header system)
    if(start MATCHES "${header}")
      set(${result} ${system} PARENT_SCOPE)
      return()
    endif()
  endwhile()
  set(${result} "an unknown system" PARENT_SCOPE)
endfunction()
