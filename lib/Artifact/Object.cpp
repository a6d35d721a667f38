// Gathers a library's variants into one object file.
#include "Parts.h"

#include "llvm/Linker/Linker.h"
#include "llvm/Object/ObjectFile.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec {

using namespace artifact; // NOLINT(google-build-using-namespace)

/// LLVM calls a library for what it has no instruction for, and says nothing.
static Error checkImports(StringRef bytes) {
  auto file = cantFail(object::ObjectFile::createObjectFile({bytes, "code"}));
  for (object::SymbolRef symbol : file->symbols()) {
    StringRef name = cantFail(symbol.getName());
    if ((cantFail(symbol.getFlags()) & object::SymbolRef::SF_Undefined) &&
        // The linker defines these.
        !is_contained({"_GLOBAL_OFFSET_TABLE_", "__indirect_function_table",
                       "__stack_pointer"},
                      name))
      return createStringError(
          "the model needs the function '" + name +
          "', which this processor has no instruction for");
  }
  return Error::success();
}

/// Whether the weights can follow the linked file, so that lld never sees them.
static bool appendsWeights(const Artifact &artifact) {
  return !artifact.isStatic && (artifact.system->triple().isOSBinFormatELF() ||
                                artifact.system->isWeb());
}

static Error checkWeightsSize(const Artifact &artifact, int64_t bytes) {
  if (artifact.system->isWeb() && bytes > 1000 << 20)
    return createStringError(
        "the weights are over 1,000 MiB, more than a browser loads");
  // A linker puts them between code and data, which must stay within 2 GiB.
  if (appendsWeights(artifact) || bytes <= int64_t{3} << 29)
    return Error::success();
  return createStringError(
      "the weights are over 1.5 GiB, too much to link " +
      (artifact.system->triple().isOSBinFormatELF()
           ? "into a program\n"
             "  help: leave out --static, and load the library at run time"
           : "for " + artifact.system->name.str()));
}

Error emitObject(const Artifact &artifact, Library &library) {
  if (Error error = checkWeightsSize(artifact, library.weightsSize()))
    return error;
  bool appends = appendsWeights(artifact);
  std::unique_ptr<Module> module = std::move(library.variants.front());
  for (std::unique_ptr<Module> &variant : drop_begin(library.variants))
    Linker::linkModules(*module, std::move(variant));
  defineSupport(*module);
  describeArtifact(*module, artifact, library,
                   1 + (appends ? 0 : library.weightsSize()));
  // Windows can't walk the stack without a table.
  if (module->getTargetTriple().isOSWindows())
    for (Function &function : *module)
      if (!function.isDeclaration())
        function.setUWTableKind(UWTableKind::Default);
  library.object = Backend(*artifact.system, *library.cpu)
                       .emit(*module, CodeGenFileType::ObjectFile);
  if (!appends)
    fillWeights(library);
  return checkImports(library.object);
}

} // namespace fusec
