// The ES module that goes with WebAssembly, from the templates in runtime/web.
#include "Parts.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec::artifact {

/// Writes `text` up to the comment that stands for `part`, and drops both.
static void copyUpTo(raw_ostream &out, StringRef &text, StringRef part) {
  auto [before, after] = text.split(("/* fusec: " + part + " */").str());
  assert(!after.empty() && "the template lacks a part");
  out << before;
  text = after;
}

static json::Value literal(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

static std::string scriptType(const Signature::Tensor &tensor) {
  if (!tensor.pixelFormat.empty())
    return "Image";
  return formatv("Tensor<{0}>", literal(typeName(tensor.type)));
}

std::string wasmFile(const Signature &signature, const Library &library) {
  return formatv("{0}.{1}.wasm", signature.name, library.cpu->name);
}

void writeScript(raw_ostream &out, const Artifact &artifact) {
  StringRef text = ScriptTemplate;
  copyUpTo(out << TextMark, text, "files");
  // Bundlers look for exactly this form.
  for (const Library &library : artifact.libraries)
    out << formatv("\n  {0}: new URL({1}, import.meta.url),",
                   literal(library.cpu->name),
                   literal("./" + wasmFile(artifact.signature, library)));
  out << '\n' << text;
}

void writeScriptTypes(raw_ostream &out, const Signature &signature) {
  StringRef text = ScriptTypesTemplate;
  auto list = [&](StringRef part, ArrayRef<Signature::Tensor> tensors) {
    copyUpTo(out, text, part);
    ListSeparator separator("\n  ");
    // A model may list an output twice.
    StringSet<> listed;
    for (const Signature::Tensor &tensor : tensors)
      if (listed.insert(tensor.name).second)
        out << separator << literal(tensor.name) << ": " << scriptType(tensor)
            << ';';
  };
  out << TextMark;
  list("inputs", signature.inputs);
  list("outputs", signature.outputs);
  list("states", signature.states);
  out << text;
}

} // namespace fusec::artifact
