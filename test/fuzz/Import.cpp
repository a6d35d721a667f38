// Any bytes are refused with a reason, or give a graph that verifies. A small
// graph is also interpreted, which shows any read outside a tensor.
#include "Scratch.h"

#include "fusec/Import/Import.h"
#include "fusec/Reference/Interpreter.h"

#include "mlir/IR/Verifier.h"

using namespace fusec;
using fuzz::expect;

namespace {

constexpr int64_t SymbolSize = 5, MostElements = 4096, RunsPerContext = 200;

int64_t resolve(Dim dim) {
  return dim.substitute([](StringRef) { return SymbolSize; }).constant();
}

bool isQuickToRun(ModuleOp module) {
  bool isQuick = llvm::hasSingleElement(*module.getBody());
  auto limit = [&](ArrayRef<Dim> extents) {
    Dim count = 1;
    for (Dim extent : extents)
      count = count * max(extent, 1);
    isQuick &= resolve(count) <= MostElements;
  };
  module.walk([&](Operation *op) {
    if (auto pool = dyn_cast<WindowOp>(op))
      limit(Shape(pool.getSizes()));
    auto function = dyn_cast<func::FuncOp>(op);
    for (Type type : function ? TypeRange(function.getArgumentTypes())
                              : TypeRange(op->getResults()))
      if (isa<RankedTensorType>(type))
        limit(shapeOf(type));
  });
  return isQuick;
}

void interpretOnOnes(func::FuncOp model) {
  SmallVector<HostTensor> inputs;
  for (Value argument : model.getArguments()) {
    const HostTensor &input = inputs.emplace_back(
        llvm::map_to_vector(shapeOf(argument), resolve), elementOf(argument));
    if (input.element().isFloat())
      input.write(0, std::vector<double>(input.size(), 1));
    else
      input.write(0, std::vector<int64_t>(input.size(), 1));
  }
  llvm::consumeError(interpret(model, inputs).takeError());
}

/// A context frees nothing, but takes longer to make than a model to import.
MLIRContext &recentContext() {
  static std::optional<MLIRContext> context;
  static int64_t runs = 0;
  if (runs++ % RunsPerContext == 0)
    context.emplace(MLIRContext::Threading::DISABLED);
  return *context;
}

} // namespace

// The installed MLIR and Protobuf are not instrumented, but their inline
// functions would mark memory as if they were.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0:detect_container_overflow=0";
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const fuzz::Scratch scratch;
  static const std::string externalData =
      scratch.write("model.onnx.data", std::vector<uint8_t>(1 << 14));
  auto module = importModel(recentContext(),
                            scratch.write("model.onnx", {data, size}), {});
  if (!module) {
    expect(!toString(module.takeError()).empty(), "a refusal has a reason");
    return 0;
  }
  expect(succeeded(verify(**module)), "the graph verifies");
  if (isQuickToRun(**module))
    interpretOnOnes((*module)->lookupSymbol<func::FuncOp>("main"));
  return 0;
}
