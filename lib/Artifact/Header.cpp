// The C header that goes with a library.
#include "Parts.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/InterleavedRange.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec {

StringRef artifact::typeName(FusecType type) {
  constexpr StringLiteral Names[] = {
      "",       "float32", "uint8", "int8", "uint16",  "int16",
      "int32",  "int64",   "",      "bool", "float16", "float64",
      "uint32", "uint64",  "",      "",     "bfloat16"};
  return Names[type];
}

std::string Signature::Tensor::describe() const {
  std::vector<std::string> axes;
  for (auto [extent, name] : zip(dims, dimNames))
    axes.push_back(extent < 0 ? name : std::to_string(extent));
  return (artifact::typeName(type) + "[" + join(axes, ",") + "]").str();
}

/// Octal escapes stand for anything that could end the literal or form a
/// trigraph.
static std::string stringLiteral(StringRef text) {
  std::string literal = "\"";
  for (unsigned char c : text) {
    if (isPrint(char(c)) && !StringRef("\"\\?").contains(char(c)))
      literal += char(c);
    else
      literal += {'\\', char('0' + (c >> 6)), char('0' + (c >> 3 & 7)),
                  char('0' + (c & 7))};
  }
  return literal + '"';
}

void artifact::writeHeader(raw_ostream &out, const Signature &signature,
                           StringRef library) {
  // Models keep their case, so that `net` and `NET` can share a program.
  std::string prefix = "FUSEC_" + signature.name;
  out << TextMark << "#ifndef " << prefix << "_GENERATED_H\n#define " << prefix
      << "_GENERATED_H\n\n"
      << "#define " << prefix << "_LIBRARY " << stringLiteral(library) << "\n";
  auto list = [&](StringRef kind, ArrayRef<Signature::Tensor> tensors) {
    out << "\n#define " << prefix << '_' << kind << "_COUNT " << tensors.size()
        << '\n';
    for (auto [index, tensor] : enumerate(tensors)) {
      auto define = [&](StringRef field) -> raw_ostream & {
        return out << "#define " << prefix << '_' << kind << '_' << index << '_'
                   << field << ' ';
      };
      define("NAME") << stringLiteral(tensor.name) << '\n';
      define("TYPE") << stringLiteral(tensor.describe()) << '\n';
      if (!tensor.pixelFormat.empty())
        define("FORMAT") << stringLiteral(tensor.pixelFormat) << '\n';
      define("RANK") << tensor.dims.size() << '\n';
      if (any_of(tensor.dims, [](int64_t extent) { return extent < 0; }))
        continue;
      define("ELEMENTS") << product_of(tensor.dims) << '\n';
      // C has no empty initializer.
      if (!tensor.dims.empty())
        define("DIMS") << interleaved(tensor.dims, ", ", "{", "}") << '\n';
    }
  };
  list("INPUT", signature.inputs);
  list("OUTPUT", signature.outputs);
  if (!signature.states.empty())
    list("STATE", signature.states);
  out << "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
      << "/* For fusec_model_from_artifact(), in a program linked with the "
         "library. */\n"
      << "const struct FusecArtifact *" << signature.querySymbol()
      << "(void);\n\n"
      << "#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
}

} // namespace fusec
