llvm_map_components_to_libnames(llvm_backend AArch64 NVPTX X86 ObjCopy Passes)
if(LLVM_LINK_LLVM_DYLIB)
  set(llvm_backend LLVM)
endif()

fusec_library(fusec_artifact
  LINK fusec_target lldELF lldCommon ${llvm_backend})
