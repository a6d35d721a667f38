llvm_map_components_to_libnames(llvm_backend
  AArch64 NVPTX WebAssembly X86 BitReader Linker Passes)
if(LLVM_LINK_LLVM_DYLIB)
  set(llvm_backend LLVM)
endif()

fusec_library(fusec_artifact
  LINK fusec_target lldCOFF lldELF lldMachO lldWasm lldCommon ${llvm_backend})

# Defines the StringRef fusec::artifact::NAME as the bytes of a file.
function(embed name file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [=[
#include "@CMAKE_CURRENT_SOURCE_DIR@/Parts.h"
asm(R"(.pushsection .rodata
@name@Begin: .incbin "@file@"
@name@End: .popsection)");
extern "C" [[gnu::visibility("hidden")]] const char @name@Begin[], @name@End[];
const llvm::StringRef fusec::artifact::@name@(@name@Begin, @name@End - @name@Begin);
]=])
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file})
  target_sources(fusec_artifact PRIVATE ${source})
endfunction()

include(${PROJECT_SOURCE_DIR}/cmake/MathBitcode.cmake)
embed(MathBitcode ${math_bitcode})
embed(ScriptTemplate ${PROJECT_SOURCE_DIR}/runtime/web/model.mjs)
embed(ScriptTypesTemplate ${PROJECT_SOURCE_DIR}/runtime/web/model.d.mts)
