#include "VariantCompiler.h"

#include "RequiredFusions.h"
#include "fusec/Graph/Control.h"
#include "fusec/Passes/Packer.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Linker/Linker.h"

namespace fusec {
namespace {

struct PassHook : PassInstrumentation {
  PassHook(const CompileOptions &options, Phase phase)
      : options(options), phase(phase) {}
  void runBeforePass(Pass *pass, Operation *op) override {
    if (options.beforePass)
      options.beforePass(phase, pass->getArgument(), cast<func::FuncOp>(op));
  }

  const CompileOptions &options;
  Phase phase;
};

} // namespace

void announce(const CompileOptions &options, const Twine &activity) {
  if (options.progress)
    options.progress(activity.str());
}

VariantCompiler::VariantCompiler(const CompileOptions &options, const Cpu &cpu,
                                 const Gpu *gpu, llvm::raw_ostream &out)
    : options(options), cpu(cpu), gpu(gpu), out(out),
      context(MLIRContext::Threading::DISABLED) {
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);
  registerNVVMDialectTranslation(context);
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Warning) {
      if (this->options.warn)
        this->options.warn(diagnostic.str());
      return;
    }
    for (const SourceNode &node : nodesOf(diagnostic.getLocation()))
      diagnostics += node.str() + ": ";
    diagnostics += diagnostic.str() + "\n";
  });
}

llvm::Error VariantCompiler::plan(Report &report) {
  announce(options, "reading the model");
  if (llvm::Error error = loadGraph(context, options).moveInto(module))
    return error;
  model = module->lookupSymbol<func::FuncOp>(ModelName);
  if (failed(verify(*module)))
    return internalError();
  if (llvm::Error error = requirePresent(model, options.requiredFusions))
    return error;
  describeSource(report);
  if (options.stage == Stage::Graph)
    return printFunctions();

  announce(options, "forming kernels for " + processor());
  if (options.isSmall)
    keepRecipes(*module);
  for (func::FuncOp function : functionsOf(model))
    if (failed(runPhases(function, /*isPacker=*/false)))
      return internalError();
  report.signature = signatureOf(model, options.name);
  report.sizes = sizesOf(model);
  report.variants.push_back(describeKernels(model, processor()));
  for (const KernelReport &kernel : report.variants.back().kernels)
    variant.steps.push_back(kernel.step);
  if (llvm::Error error =
          requireFused(report.variants.back(), options.requiredFusions))
    return error;
  return options.stage == Stage::Fused ? printFunctions()
                                       : llvm::Error::success();
}

LogicalResult VariantCompiler::runPhases(func::FuncOp function, bool isPacker) {
  for (Phase phase : {Phase::FormKernels, Phase::Schedule, Phase::PlanMemory}) {
    auto passes = PassManager::on<func::FuncOp>(&context);
    if (isPacker) {
      addPhase(passes, phase, {.winograd = false, .quantized = false}, &cpu);
    } else {
      passes.addInstrumentation(std::make_unique<PassHook>(options, phase));
      addPhase(passes, phase, options.pipeline,
               options.tilesFor ? options.tilesFor : &cpu, gpu);
    }
    if (failed(passes.run(function)))
      return failure();
  }
  return success();
}

llvm::Error VariantCompiler::lower(WeightTable &stored) {
  announce(options, "generating code for " + processor());
  WeightTable &read = options.isSmall ? packed : stored;
  if (!gpu)
    program = emitProgram(model, read, *options.system, cpu);
  else if (llvm::Error error = emitProgram(model, read, *gpu).moveInto(program))
    return error;
  if (failed(verify(*program.host)) || (gpu && failed(verify(*program.device))))
    return internalError();
  if (options.stage == Stage::Loops)
    return print(gpu ? *program.device : *program.host);
  if (failed(lowerToLlvmDialect(program, cpu)) ||
      (packed.bytes() && failed(emitPacker(stored))))
    return internalError();
  variant.weightsSize = stored.bytes();
  return llvm::Error::success();
}

LogicalResult VariantCompiler::emitPacker(WeightTable &stored) {
  func::FuncOp function = buildPacker(
      *module, llvm::map_to_vector(packed.weights(), [](const auto &weight) {
        return weight.attribute;
      }));
  if (failed(runPhases(function, /*isPacker=*/true)))
    return failure();
  packer = fusec::emitPacker(function, stored, packed, cpu);
  variant.packedSize = packed.bytes();
  variant.packScratchSize = packer.workspaceBytes.constant();
  return lowerToLlvmDialect(packer, cpu);
}

llvm::Error VariantCompiler::generate(llvm::LLVMContext &llvmContext,
                                      int64_t weightsOffset, Library &library) {
  variant.processor = processor();
  variant.weightsOffset = weightsOffset;
  variant.kernelNames = program.kernelNames;
  variant.kernelSharedBytes = program.kernelSharedBytes;
  variant.kernelsOverlap = gpu && gpu->overlapsKernels();
  variant.failures = program.failures;
  variant.blockCount = program.blockCount;
  variant.isRandom = program.isRandom;
  library.needsFormat2 |= gpu || packer.host || program.isRandom ||
                          !program.isBounded || !options.images.empty() ||
                          !options.states.empty();
  if (gpu) {
    auto kernels =
        translateModuleToLLVMIR(*program.device, llvmContext, "kernels");
    if (!kernels)
      return internalError();
    Backend backend(*gpu);
    backend.adopt(*kernels);
    backend.optimize(*kernels);
    if (options.stage == Stage::Llvm)
      out << *kernels;
    variant.ptx =
        backend.emit(*kernels, llvm::CodeGenFileType::AssemblyFile).str();
  }

  auto code = translateModuleToLLVMIR(*program.host, llvmContext, processor());
  if (!code)
    return internalError();
  if (packer.host) {
    auto packing = translateModuleToLLVMIR(*packer.host, llvmContext, "pack");
    if (!packing)
      return internalError();
    // Its other functions may have the names of the model's.
    for (llvm::Function &function : *packing)
      if (!function.isDeclaration() && function.getName() != Program::Pack)
        function.setLinkage(llvm::GlobalValue::InternalLinkage);
    llvm::Linker::linkModules(*code, std::move(packing));
    variant.pack = code->getFunction(Program::Pack);
  }
  variant.prepare = code->getFunction(Program::Prepare);
  variant.run = code->getFunction(Program::Run);
  Backend backend(*options.system, cpu);
  backend.adopt(*code);
  describeVariant(*code, variant, library.variants.size());
  backend.optimize(*code);
  if (options.stage == Stage::Artifact)
    library.variants.push_back(std::move(code));
  else if (gpu && options.stage != Stage::Llvm)
    out << variant.ptx;
  else if (options.stage == Stage::Llvm)
    out << *code;
  else if (options.stage == Stage::Asm)
    out << backend.emit(*code, llvm::CodeGenFileType::AssemblyFile);
  return llvm::Error::success();
}

void VariantCompiler::describeSource(Report &report) {
  if (auto count = (*module)->getAttrOfType<IntegerAttr>(NodeCountAttrName))
    report.nodeCount = count.getInt();
  report.dataFiles.clear();
  if (auto files = (*module)->getAttrOfType<ArrayAttr>(DataFilesAttrName))
    for (StringRef file : files.getAsValueRange<StringAttr>())
      report.dataFiles.push_back(file.str());
}

llvm::Error VariantCompiler::print(Operation *op) {
  op->print(out, OpPrintingFlags().useLocalScope());
  out << '\n';
  return llvm::Error::success();
}

llvm::Error VariantCompiler::printFunctions() {
  for (func::FuncOp function : functionsOf(model))
    llvm::cantFail(print(function));
  return llvm::Error::success();
}

llvm::Error VariantCompiler::internalError() {
  return llvm::createStringError(
      "internal fault: " + diagnostics +
      "  note: this is a bug in fusec, not in the model" +
      (options.pipeline.level == Optimization::Reference
           ? ""
           : "\n  help: --reference builds without the optimizations, and may "
             "avoid it"));
}

} // namespace fusec
