// The structs of abi.h, as LLVM constants.
#include "Parts.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec {
namespace {

constexpr StringLiteral WeightsSymbol = "fusec_weights";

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
        builder.getInt8Ty(), declareWeights(), number(variant.weightsOffset));
    GlobalVariable *described = record<FusecVariant>(
        OwnSize, text(variant.processor), variant.prepare, variant.run, weights,
        number(variant.weightsSize), textOrNull(variant.ptx),
        number(variant.kernelNames.size()), texts(variant.kernelNames),
        number(variant.failures.size()), texts(variant.failures),
        number(variant.steps.size()),
        list(variant.steps,
             [&](const Step &step) {
               return record<FusecStepInfo>(OwnSize, text(step.kind),
                                            text(step.algorithm),
                                            text(step.shape), text(step.nodes));
             }),
        variant.pack ? variant.pack : null(), number(variant.packedSize),
        number(variant.packScratchSize), number(variant.blockCount),
        number(variant.isRandom),
        list(variant.kernelSharedBytes,
             [&](int64_t bytes) { return number(bytes); }),
        number(variant.kernelsOverlap));
    described->setName(variantSymbol(index));
    described->setLinkage(GlobalValue::ExternalLinkage);
  }

  void addArtifact(const Artifact &whole, const Library &library,
                   uint64_t room) {
    defineWeights(room);
    // So any number of artifacts link into one program.
    for (GlobalValue &symbol : module.global_values())
      if (!symbol.isDeclaration() && !symbol.hasLocalLinkage())
        symbol.setLinkage(GlobalValue::InternalLinkage);

    const Signature &signature = whole.signature;
    size_t variants = library.variants.size();
    uint32_t format = library.needsFormat2 ? 2 : 1;
    Constant *artifact = record<FusecArtifact>(
        number(format), OwnSize, text(signature.name),
        number(signature.symbols.size()), texts(signature.symbols),
        number(signature.inputs.size()), tensors(signature.inputs),
        number(signature.outputs.size()), tensors(signature.outputs),
        number(variants),
        list(seq(variants),
             [&](size_t index) {
               return module.getNamedGlobal(variantSymbol(index));
             }),
        number(signature.states.size()), tensors(signature.states));
    Function *query = Function::Create(
        FunctionType::get(builder.getPtrTy(), false),
        GlobalValue::ExternalLinkage, signature.querySymbol(), module);
    // Two plug-ins may each have a model of this name, and must call their own.
    if (whole.isStatic && triple().isOSBinFormatELF())
      query->setVisibility(GlobalValue::ProtectedVisibility);
    builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", query));
    builder.CreateRet(artifact);
    // A note would make the application's own library look like an artifact.
    if (!whole.isStatic && !whole.system->isWeb())
      addNote(format, signature.querySymbol());
  }

private:
  static std::string variantSymbol(size_t index) {
    return "fusec_variant." + std::to_string(index);
  }

  /// Their size is known only once all variants are.
  Constant *declareWeights() {
    return new GlobalVariable(module, builder.getInt8Ty(), true,
                              GlobalValue::ExternalLinkage, nullptr,
                              WeightsSymbol);
  }

  void defineWeights(uint64_t room) {
    GlobalVariable *weights = global(
        Constant::getNullValue(ArrayType::get(builder.getInt8Ty(), room)));
    weights->setSection(triple().isOSBinFormatMachO() ? "__TEXT,__weights"
                                                      : ".weights");
    weights->setAlignment(Align(FUSEC_WORKSPACE_ALIGNMENT));
    GlobalVariable *declared = module.getNamedGlobal(WeightsSymbol);
    declared->replaceAllUsesWith(weights);
    weights->takeName(declared);
    weights->setLinkage(GlobalValue::InternalLinkage);
    declared->eraseFromParent();
  }

  void addNote(uint32_t format, StringRef symbol) {
    auto padded = [&](StringRef string) {
      std::string bytes = string.str();
      bytes.resize(alignTo(bytes.size() + 1, 4));
      return ConstantDataArray::getString(module.getContext(), bytes, false);
    };
    Constant *contents =
        ConstantStruct::getAnon({builder.getInt32(format), padded(symbol)});
    bool isElf = triple().isOSBinFormatELF();
    if (isElf)
      contents = ConstantStruct::getAnon(
          {builder.getInt32(sizeof FUSEC_NOTE_OWNER),
           builder.getInt32(sizeof format + symbol.size() + 1),
           builder.getInt32(FUSEC_NOTE_TYPE), padded(FUSEC_NOTE_OWNER),
           contents});
    GlobalVariable *note = global(contents);
    note->setSection(isElf ? ".note.fusec"
                     : triple().isOSWindows()
                         ? FUSEC_NOTE_PE_SECTION
                         : "__TEXT," FUSEC_NOTE_MACHO_SECTION);
    note->setAlignment(Align(4));
    appendToCompilerUsed(module, note);
  }

  const Triple &triple() const { return module.getTargetTriple(); }

  Constant *tensors(ArrayRef<Signature::Tensor> all) {
    return list(all, [&](const Signature::Tensor &tensor) {
      return record<FusecTensorInfo>(
          OwnSize, text(tensor.name), number(tensor.type),
          number(tensor.dims.size()),
          list(tensor.dims, [&](int64_t extent) { return number(extent); }),
          list(tensor.dimNames,
               [&](StringRef name) { return textOrNull(name); }),
          textOrNull(tensor.pixelFormat));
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
    return string.empty() ? null() : text(string);
  }
  Constant *null() { return Constant::getNullValue(builder.getPtrTy()); }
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

void artifact::describeArtifact(Module &module, const Artifact &artifact,
                                const Library &library, uint64_t room) {
  DescriptorBuilder(module).addArtifact(artifact, library, room);
}

} // namespace fusec
