# Links the programs with LLVM's archives, so that they run where no LLVM is installed. It changes
# no compiler flag.
#
# In a distribution's packages, MLIR and lld name the shared libLLVM, and LLVM's archives name
# libraries that fusec never calls. So this rewrites what the imported targets link.

set(backends AArch64 NVPTX WebAssembly X86)
llvm_map_components_to_libnames(archives ${backends}
  DebugInfoDWARF DebugInfoPDB DTLTO FrontendOpenMP IRPrinter IRReader LibDriver LTO Option Passes
  TextAPI WindowsDriver)
add_library(fusec_llvm_archives INTERFACE)

get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  get_target_property(links ${target} INTERFACE_LINK_LIBRARIES)
  if(links)
    list(FILTER links EXCLUDE REGEX "libz3|^Polly$")
    list(TRANSFORM links REPLACE "^LLVM$" fusec_llvm_archives)
    if(TARGET zstd::libzstd_static)
      list(TRANSFORM links REPLACE "^zstd::libzstd_shared$" zstd::libzstd_static)
    endif()
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${links}")
  endif()
endforeach()
set(LLVM_LINK_LLVM_DYLIB OFF)

# lld registers every backend, and Polly, for link-time optimization, which fusec never asks of it.
# Empty functions in their place halve the compiler's size.
# Nor does fusec have it merge Windows manifests, which would need libxml2 and ICU.
set(merger _ZN4llvm16windows_manifest21WindowsManifestMerger)
set(stubs)
foreach(unused _Z18getPollyPluginInfov _ZN4llvm16windows_manifest11isAvailableEv ${merger}C1Ev
    ${merger}D1Ev ${merger}17getMergedManifestEv ${merger}5mergeENS_15MemoryBufferRefE)
  string(APPEND stubs "void ${unused}(void) { __builtin_trap(); }\n")
endforeach()
foreach(backend IN LISTS LLVM_TARGETS_TO_BUILD)
  if(NOT backend IN_LIST backends)
    foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
      string(APPEND stubs "void LLVMInitialize${backend}${part}(void) {}\n")
    endforeach()
  endif()
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/unused_llvm.c CONTENT "${stubs}")
add_library(fusec_unused_llvm STATIC ${PROJECT_BINARY_DIR}/unused_llvm.c)
set_property(TARGET LLVMExtensions APPEND PROPERTY INTERFACE_LINK_LIBRARIES fusec_unused_llvm)

list(TRANSFORM archives REPLACE ".+" "$<LINK_ONLY:\\0>")
target_link_libraries(fusec_llvm_archives INTERFACE ${archives})
target_link_options(fusec_llvm_archives INTERFACE LINKER:--gc-sections)

# Debian 12's LLVM needs glibc 2.34, but for two functions that would keep the wheel off RHEL 9:
# condition_variable::wait of GCC 12's libstdc++, and arc4random of glibc 2.36.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/arc4random.c CONTENT [[
#include <unistd.h>
unsigned arc4random(void) {
  unsigned bits;
  if (getentropy(&bits, sizeof bits) != 0)
    __builtin_trap();
  return bits;
}
]])
add_library(fusec_arc4random STATIC ${PROJECT_BINARY_DIR}/arc4random.c)
set_property(TARGET LLVMSupport APPEND PROPERTY INTERFACE_LINK_LIBRARIES fusec_arc4random)
target_link_options(fusec_llvm_archives INTERFACE -static-libstdc++)
