#include "fusec/Import/Import.h"

#include "Inputs.h"
#include "LooseRanks.h"
#include "ModelFile.h"
#include "Nibbles.h"
#include "Subgraphs.h"
#include "Weights.h"
#include "fusec/Graph/Ranges.h"

#include "llvm/Support/FileSystem.h"

namespace fusec {
namespace importer {
namespace {

/// Adds the value of each of the program's inputs to `state`: an argument,
/// unless `--const` binds it.
func::FuncOp declareModel(ModuleOp module, const Program &program,
                          const ImportOptions &options, ModelState &state) {
  MLIRContext *context = module.getContext();
  SmallVector<Type> types =
      inputTypes(context, program, options, state.earlySymbols);
  std::vector<Value> &inputs = state.values;
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto model = func::FuncOp::create(builder, module.getLoc(), ModelName,
                                    builder.getFunctionType({}, {}));
  Block *body = model.addEntryBlock();
  GraphBuilder graph(model.getLoc(), body, body->end());
  SmallVector<DictionaryAttr> names;
  for (auto [input, type] : llvm::zip(program.inputs, types)) {
    auto bound = options.constants.find(input->name());
    if (bound != options.constants.end()) {
      inputs.push_back(graph.constant(toTensor(*context, bound->second)));
      continue;
    }
    inputs.push_back(body->addArgument(type, model.getLoc()));
    names.push_back(builder.getDictionaryAttr(builder.getNamedAttr(
        NameAttrName, builder.getStringAttr(input->name()))));
  }
  model.setFunctionType(builder.getFunctionType(body->getArgumentTypes(), {}));
  model.setAllArgAttrs(names);
  return model;
}

/// Guards and records the range of each symbol that `options` leaves open.
void declareRanges(func::FuncOp model, const ImportOptions &options,
                   Guards &guards) {
  GraphBuilder builder(model.getLoc(), &model.front(), model.front().begin());
  NamedAttrList ranges;
  for (StringRef name : symbolsOf(model)) {
    if (!options.dims.contains(name.str()))
      continue;
    auto [low, high] = options.dims.at(name.str());
    Shape margins{Dim::symbol(name) - low, high - Dim::symbol(name)};
    for (Dim margin : margins)
      guards.assume(margin);
    GuardOp::create(builder, margins,
                    phrase("{} is outside {}..{}, the range that --dim gave it",
                           quote(name), low, high));
    ranges.set(name, builder.getDenseI64ArrayAttr({low, high}));
  }
  if (!ranges.empty())
    model->getParentOp()->setAttr(RangesAttrName,
                                  builder.getDictionaryAttr(ranges));
}

/// Adds the value of each other slot to `state`, which holds the inputs'.
void importNodes(func::FuncOp model, const Program &program,
                 ModelState &state) {
  Block *body = &model.front();
  state.values.resize(program.isRead.size());
  GraphBuilder builder(model.getLoc(), body, body->end());
  auto store = [&](Slot slot, StringRef name, function_ref<Value()> read) {
    if (program.isRead[slot])
      state.values[slot] = about("initializer " + quote(name), read);
  };
  for (auto [slot, proto] : program.initializers)
    store(slot, proto->name(), [&] {
      if (!hasNibbles(*proto))
        return builder.constant(state.tensors.read(*proto));
      state.nibbles.insert(slot);
      return readNibbles(builder, state.tensors, *proto);
    });
  for (auto [slot, proto] : program.sparseInitializers)
    store(slot, proto->values().name(),
          [&] { return builder.constant(state.tensors.read(*proto)); });
  checkNibbleReaders(program.calls, program.outputs, state.nibbles);
  importCalls(program.calls, state, body);
}

void addReturn(func::FuncOp model, const onnx::GraphProto &graph,
               ValueRange outputs) {
  auto builder = OpBuilder::atBlockEnd(&model.front());
  func::ReturnOp::create(builder, model.getLoc(), outputs);
  model.setFunctionType(
      builder.getFunctionType(model.getArgumentTypes(), outputs.getTypes()));
  SmallVector<DictionaryAttr> names;
  for (const onnx::ValueInfoProto &output : graph.output())
    names.push_back(builder.getDictionaryAttr(builder.getNamedAttr(
        NameAttrName, builder.getStringAttr(output.name()))));
  model.setAllResultAttrs(names);
}

OwningOpRef<ModuleOp> importFile(MLIRContext &context, StringRef path,
                                 const ImportOptions &options) {
  onnx::ModelProto proto = readModel(path);
  replaceDefaults(&context, *proto.mutable_graph(), options);
  Program program = flatten(proto);
  context.loadDialect<FcDialect>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  ModelState state{.tensors = TensorReader(&context, path),
                   .slopesAreChannels = options.slopesAreChannels,
                   .maxIterations = options.maxIterations,
                   .dims = options.dims,
                   .isRead = program.isRead,
                   .looseRanks = findLooseRanks(program)};
  func::FuncOp model = declareModel(*module, program, options, state);
  state.sizeNames = state.earlySymbols;
  declareRanges(model, options, state.guards);
  NamedSlots initializers = initializersOf(program);
  importNodes(model, program, state);
  checkDims(options, state.sizeNames);
  for (OwningOpRef<DeriveOp> &derive : llvm::reverse(state.derived))
    model.front().push_front(derive.release());
  addReturn(model, proto.graph(),
            llvm::map_to_vector(program.outputs,
                                [&](Slot slot) { return state.values[slot]; }));
  eraseUnused(model.front());
  if (options.weightsAreInputs)
    liftWeights(model, initializers, state.values);
  Builder builder(&context);
  llvm::SetVector<StringRef> operators;
  for (const Call &call : program.calls)
    operators.insert(call.type);
  (*module)->setAttr(OperatorsAttrName,
                     builder.getStrArrayAttr(operators.getArrayRef()));
  (*module)->setAttr(NodeCountAttrName,
                     builder.getI64IntegerAttr(proto.graph().node_size()));
  (*module)->setAttr(DataFilesAttrName,
                     builder.getStrArrayAttr(state.tensors.dataFiles()));
  return module;
}

/// Whether any of `calls` makes or takes activations of 8 bits.
/// Unless the model `takesBytes`, a DequantizeLinear alone is for weights.
bool quantizes(ArrayRef<Call> calls, bool takesBytes) {
  return llvm::any_of(calls, [&](const Call &call) {
    StringRef type = call.type;
    return type.starts_with("Quantize") ||
           type.starts_with("DynamicQuantize") || type.contains("Integer") ||
           type.starts_with("QLinear") || type == "QGemm" ||
           type == "QAttention" || (takesBytes && type == "DequantizeLinear") ||
           llvm::any_of(call.subgraphs, [&](const Subgraph &graph) {
             return quantizes(graph.calls, takesBytes);
           });
  });
}

} // namespace
} // namespace importer

bool isQuantizedModel(StringRef path) {
  // A pipe would have nothing left for the import.
  if (!llvm::sys::fs::is_regular_file(path))
    return false;
  try {
    onnx::ModelProto proto = importer::readModel(path);
    bool takesBytes =
        llvm::any_of(proto.graph().input(), [](const auto &input) {
          int type = input.type().tensor_type().elem_type();
          return type == onnx::TensorProto::UINT8 ||
                 type == onnx::TensorProto::INT8;
        });
    return importer::quantizes(importer::flatten(proto).calls, takesBytes);
  } catch (const importer::Failure &) {
    return false; // The import will say what is wrong.
  }
}

llvm::Expected<OwningOpRef<ModuleOp>>
importModel(MLIRContext &context, StringRef path,
            const ImportOptions &options) {
  try {
    return importer::importFile(context, path, options);
  } catch (const importer::Failure &failure) {
    if (failure.unboundInput)
      return llvm::make_error<UnboundInput>(failure.what(),
                                            *failure.unboundInput);
    return llvm::createStringError(Twine(failure.what()));
  }
}

} // namespace fusec
