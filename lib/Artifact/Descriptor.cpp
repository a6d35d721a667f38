// The structs of abi.h, as LLVM constants.
#include "Parts.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec {
namespace {

/// Every field of the ABI is an `int64_t` or a pointer.
class DescriptorBuilder {
public:
  explicit DescriptorBuilder(Module &module)
      : module(module), builder(module.getContext()) {}

  void addVariant(const Variant &variant, size_t index) {
    for (Function &function : module)
      if (!function.isDeclaration())
        function.setLinkage(GlobalValue::InternalLinkage);
    Constant *weights = ConstantExpr::getGetElementPtr(
        builder.getInt8Ty(), hidden(artifact::WeightsSymbol),
        number(variant.weightsOffset));
    GlobalVariable *described = record<FusecVariant>(
        OwnSize, text(variant.processor), variant.prepare, variant.run, weights,
        number(variant.weightsSize), textOrNull(variant.ptx),
        number(variant.kernelNames.size()), texts(variant.kernelNames),
        number(variant.failures.size()), texts(variant.failures),
        number(variant.steps.size()),
        list(variant.steps, [&](const Step &step) {
          return record<FusecStepInfo>(OwnSize, text(step.kind),
                                       text(step.algorithm), text(step.shape),
                                       text(step.nodes));
        }),
        textOrNull(""), number(0), number(0));
    share(described, variantSymbol(index));
  }

  void addArtifact(const Signature &signature, size_t variants) {
    Constant *artifact = record<FusecArtifact>(
        number(1), OwnSize, text(signature.name),
        number(signature.symbols.size()), texts(signature.symbols),
        number(signature.inputs.size()), tensors(signature.inputs),
        number(signature.outputs.size()), tensors(signature.outputs),
        number(variants), list(seq(variants), [&](size_t index) {
          return hidden(variantSymbol(index));
        }));
    Function *query = Function::Create(
        FunctionType::get(builder.getPtrTy(), false),
        GlobalValue::ExternalLinkage, signature.querySymbol(), module);
    builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", query));
    builder.CreateRet(artifact);
    addNote(signature.querySymbol());
    GlobalVariable *placeholder = global(number(0));
    placeholder->setSection(".weights");
    share(placeholder, artifact::WeightsSymbol);
  }

private:
  static std::string variantSymbol(size_t index) {
    return "fusec_variant." + std::to_string(index);
  }

  /// Lets the artifact's other object files, and only those, see `symbol`.
  static void share(GlobalVariable *symbol, StringRef name) {
    symbol->setName(name);
    symbol->setLinkage(GlobalValue::ExternalLinkage);
    symbol->setVisibility(GlobalValue::HiddenVisibility);
  }

  /// A symbol that another of the artifact's object files defines.
  Constant *hidden(StringRef name) {
    auto *symbol =
        new GlobalVariable(module, builder.getInt8Ty(), true,
                           GlobalValue::ExternalLinkage, nullptr, name);
    symbol->setVisibility(GlobalValue::HiddenVisibility);
    return symbol;
  }

  void addNote(StringRef symbol) {
    auto padded = [&](StringRef string) {
      std::string bytes = string.str();
      bytes.resize(alignTo(bytes.size() + 1, 4));
      return ConstantDataArray::getString(module.getContext(), bytes, false);
    };
    GlobalVariable *note = global(ConstantStruct::getAnon(
        {builder.getInt32(sizeof FUSEC_NOTE_OWNER),
         builder.getInt32(sizeof(uint32_t) + symbol.size() + 1),
         builder.getInt32(FUSEC_NOTE_TYPE), padded(FUSEC_NOTE_OWNER),
         builder.getInt32(1), padded(symbol)}));
    note->setSection(".note.fusec");
    note->setAlignment(Align(4));
    appendToCompilerUsed(module, note);
  }

  Constant *tensors(ArrayRef<Signature::Tensor> all) {
    return list(all, [&](const Signature::Tensor &tensor) {
      return record<FusecTensorInfo>(
          OwnSize, text(tensor.name), number(tensor.type),
          number(tensor.dims.size()),
          list(tensor.dims, [&](int64_t extent) { return number(extent); }),
          list(tensor.dimNames,
               [&](StringRef name) { return textOrNull(name); }));
    });
  }

  /// Stands for the bytes of the struct that it is a field of.
  static constexpr Constant *OwnSize = nullptr;

  template <typename Struct, typename... Fields>
  GlobalVariable *record(Fields... given) {
    static_assert(sizeof(void *) != 8 ||
                  sizeof(Struct) == 8 * sizeof...(Fields));
    SmallVector<Constant *> fields{given...};
    Constant *&size = *find(fields, OwnSize);
    size = number(0);
    size = number(module.getDataLayout().getTypeAllocSize(
        ConstantStruct::getTypeForElements(fields)));
    return global(ConstantStruct::getAnon(fields));
  }

  template <typename Range, typename Convert>
  Constant *list(const Range &items, Convert convert) {
    SmallVector<Constant *> entries;
    for (const auto &item : items)
      entries.push_back(convert(item));
    return global(ConstantStruct::getAnon(module.getContext(), entries));
  }

  Constant *number(uint64_t value) { return builder.getInt64(value); }
  Constant *text(StringRef string) {
    return global(ConstantDataArray::getString(module.getContext(), string));
  }
  Constant *textOrNull(StringRef string) {
    return string.empty() ? Constant::getNullValue(builder.getPtrTy())
                          : text(string);
  }
  Constant *texts(ArrayRef<std::string> strings) {
    return list(strings, [&](StringRef string) { return text(string); });
  }
  GlobalVariable *global(Constant *value) {
    return new GlobalVariable(module, value->getType(), true,
                              GlobalValue::PrivateLinkage, value);
  }

  Module &module;
  IRBuilder<> builder;
};

} // namespace

void describeVariant(Module &module, const Variant &variant, size_t number) {
  DescriptorBuilder(module).addVariant(variant, number);
}

void describeArtifact(Module &module, const Signature &signature,
                      size_t variants) {
  DescriptorBuilder(module).addArtifact(signature, variants);
}

} // namespace fusec
