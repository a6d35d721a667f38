#include "Operator.h"

#include "fusec/Import/OperatorList.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSwitch.h"

namespace fusec::importer {
namespace {

struct Family {
  StringRef title;
  ArrayRef<Operator> (*operators)();
};

constexpr Family Families[] = {
    {"Activations and arithmetic", elementwiseOperators},
    {"Attention", attentionOperators},
    {"Constants", constantOperators},
    {"Control flow", controlOperators},
    {"Convolutions", convolutionOperators},
    {"Gathers and scatters", gatherOperators},
    {"Losses", lossOperators},
    {"Matrices", matrixOperators},
    {"Normalizations", normalizationOperators},
    {"ONNX Runtime's own", microsoftOperators},
    {"ONNX Runtime's own, quantized", microsoftQuantizedOperators},
    {"Pools", poolOperators},
    {"Quantization", quantizationOperators},
    {"Random numbers", randomOperators},
    {"Recurrent layers", recurrentOperators},
    {"Reductions", reductionOperators},
    {"Regions", regionOperators},
    {"Reshaping", reshapingOperators},
    {"Resizing", resizeOperators},
    {"Sampling", samplingOperators},
    {"Selections", selectionOperators},
    {"Sequences", sequenceOperators},
    {"Signals", signalOperators},
    {"Slices and pads", indexingOperators},
    {"Text", textOperators},
    {"Trigonometry", trigonometricOperators},
};

} // namespace

const Operator *findOperator(StringRef name, int64_t opset) {
  static const auto byName = [] {
    llvm::StringMap<std::vector<const Operator *>> table;
    for (const Family &family : Families)
      for (const Operator &entry : family.operators())
        table[entry.name].push_back(&entry);
    return table;
  }();
  const Operator *latest = nullptr;
  for (const Operator *entry : byName.lookup(name))
    if (entry->since <= opset)
      latest = entry;
  return latest;
}

static bool isOfKind(Type element, StringRef kind) {
  return llvm::StringSwitch<bool>(kind)
      .Case("any", true)
      .Case("number", !element.isInteger(1))
      .Case("float", element.isFloat())
      .Case("integer", element.isInteger() && !element.isInteger(1))
      .Case("8-bit", element.isInteger(8))
      .Case("bool", element.isInteger(1));
}

SmallVector<StringRef> matchSignature(StringRef signature,
                                      ArrayRef<Value> inputs) {
  SmallVector<StringRef> names;
  for (StringRef group : llvm::split(signature, ", ")) {
    auto [kind, members] = group.split(' ');
    Type shared;
    StringRef first;
    for (StringRef name : llvm::split(members, ' ')) {
      if (name.empty())
        continue;
      bool optional = name.consume_back("?"),
           repeats = name.consume_back("...");
      do {
        size_t index = names.size();
        names.push_back(name);
        Value input = index < inputs.size() ? inputs[index] : Value();
        if (!input && !optional)
          fail("its input '{}' is missing", name);
        if (!input || kind == "mixed")
          continue;
        Type element = elementOf(input);
        if (!isOfKind(element, kind))
          fail("input '{}' is {}, but must be of {} type", name, element, kind);
        if (!shared)
          std::tie(shared, first) = std::pair(element, name);
        if (element != shared)
          fail("input '{}' is {}, but '{}' is {}\n"
               "  help: Cast one to the other's type",
               name, element, first, shared);
      } while (repeats && names.size() < inputs.size());
    }
  }
  for (size_t index = names.size(); index < inputs.size(); ++index)
    if (inputs[index])
      fail("it has {} inputs, but takes at most {}", index + 1, names.size());
  return names;
}

} // namespace fusec::importer

fusec::OperatorList fusec::listOperators() {
  OperatorList list;
  for (const importer::Family &family : importer::Families)
    for (const importer::Operator &entry : family.operators())
      list[family.title].insert(entry.name);
  return list;
}
