// fusec-interpret: runs an ONNX model through the importer and the reference
// interpreter, with no generated code, and with passes only for --precision.
// The tests' oracle.
#include "fusec/Graph/Control.h"
#include "fusec/Import/Import.h"
#include "fusec/Passes/Passes.h"
#include "fusec/Reference/Interpreter.h"

#include "Npy.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace fusec;

namespace {

constexpr StringRef Usage =
    "usage: fusec-interpret MODEL.onnx [-i X.npy]... [--save DIR] [--print]\n"
    "                       [--dim SYMBOL=N]... [--shape INPUT=1x3x8x8]...\n"
    "                       [--precision f16|bf16 [--no-fuse]]\n"
    "Without --save, it only imports the model. --print shows the graph.\n"
    "--precision forms kernels first, to round the tensors that fusec would.\n";

struct Arguments {
  std::string model, save;
  std::vector<std::string> inputs;
  ImportOptions options;
  bool print = false;
  std::optional<Precision> precision;
  Optimization level = Optimization::Full;
};

std::optional<Arguments> parse(ArrayRef<char *> words) {
  Arguments arguments;
  while (!words.empty()) {
    StringRef word = words.consume_front();
    if (!word.starts_with("-")) {
      arguments.model = word;
      continue;
    }
    if (word == "--print") {
      arguments.print = true;
      continue;
    }
    if (word == "--no-fuse") {
      arguments.level = Optimization::Unfused;
      continue;
    }
    if (words.empty())
      return std::nullopt;
    StringRef value = words.consume_front();
    auto [name, numbers] = value.rsplit('=');
    if (word == "-i") {
      arguments.inputs.push_back(value.str());
    } else if (word == "--save") {
      arguments.save = value;
    } else if (word == "--precision" && (value == "f16" || value == "bf16")) {
      arguments.precision = value == "f16" ? Precision::F16 : Precision::Bf16;
    } else if (word == "--shape") {
      std::vector<int64_t> &shape = arguments.options.shapes[name.str()];
      for (StringRef extent : llvm::split(numbers, 'x'))
        if (extent.getAsInteger(10, shape.emplace_back()))
          return std::nullopt;
    } else if (int64_t size = 0;
               word == "--dim" && llvm::to_integer(numbers, size, 10)) {
      arguments.options.dims[name.str()] = {size, size};
    } else {
      return std::nullopt;
    }
  }
  return arguments.model.empty() ? std::nullopt : std::optional(arguments);
}

void roundAsCompiled(func::FuncOp model, const PipelineOptions &options) {
  auto passes = PassManager::on<func::FuncOp>(model.getContext());
  addPhase(passes, Phase::FormKernels, options);
  for (func::FuncOp function : functionsOf(model)) {
    if (failed(passes.run(function)))
      llvm::reportFatalInternalError("a pass failed");
    dissolveKernels(function);
  }
}

llvm::Error run(const Arguments &arguments) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  auto module = importModel(context, arguments.model, arguments.options);
  if (!module)
    return module.takeError();
  if (failed(verify(**module)))
    llvm::reportFatalInternalError("the importer built an invalid graph");
  func::FuncOp model = *(*module)->getOps<func::FuncOp>().begin();
  if (arguments.precision)
    roundAsCompiled(
        model, {.level = arguments.level, .precision = *arguments.precision});
  if (arguments.print)
    (*module)->print(llvm::outs(),
                     OpPrintingFlags().elideLargeResourceString(0));
  if (arguments.save.empty())
    return llvm::Error::success();

  std::string error;
  SmallVector<HostTensor> inputs;
  for (const std::string &path : arguments.inputs) {
    std::optional<HostArray> array = readNpy(path, error);
    if (!array)
      return llvm::createStringError(Twine(error));
    inputs.push_back(toTensor(context, *array));
  }
  auto outputs = interpret(model, inputs);
  if (!outputs)
    return outputs.takeError();
  if (std::error_code code = llvm::sys::fs::create_directories(arguments.save))
    return llvm::createFileError(arguments.save, code);
  for (auto [index, output] : llvm::enumerate(*outputs)) {
    std::string path =
        arguments.save + "/output_" + std::to_string(index) + ".npy";
    if (!writeNpy(path, abiType(output.element()), output.shape(),
                  output.bytes().data(), error))
      return llvm::createStringError(Twine(error));
  }
  return llvm::Error::success();
}

} // namespace

int main(int argc, char **argv) {
  std::optional<Arguments> arguments = parse(ArrayRef(argv + 1, argv + argc));
  if (!arguments) {
    llvm::errs() << Usage;
    return 2;
  }
  if (llvm::Error error = run(*arguments)) {
    llvm::errs() << arguments->model
                 << ": error: " << toString(std::move(error)) << "\n";
    return 1;
  }
  return 0;
}
