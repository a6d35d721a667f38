#include "fusec/Driver/Compile.h"

#include "RequiredFusions.h"
#include "fusec/Codegen/Codegen.h"
#include "fusec/Driver/Files.h"
#include "fusec/Graph/Control.h"
#include "fusec/Passes/Gradient.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"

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

void announce(const CompileOptions &options, const Twine &activity) {
  if (options.progress)
    options.progress(activity.str());
}

/// Compiles the model for one processor. Passes free the weights that they
/// replace, so each variant starts from the file, in a context of its own.
class VariantCompiler {
public:
  /// `cpu` runs the variant's host code, and its kernels if `gpu` is null.
  VariantCompiler(const CompileOptions &options, const Cpu &cpu, const Gpu *gpu,
                  llvm::raw_ostream &out)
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

  /// Prints the wanted stage, or else forms the kernels. Adds to `report`.
  llvm::Error plan(Report &report) {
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
    for (func::FuncOp function : functionsOf(model))
      for (Phase phase :
           {Phase::FormKernels, Phase::Schedule, Phase::PlanMemory}) {
        auto passes = PassManager::on<func::FuncOp>(&context);
        passes.addInstrumentation(std::make_unique<PassHook>(options, phase));
        addPhase(passes, phase, options.pipeline,
                 options.tilesFor ? options.tilesFor : &cpu, gpu);
        if (failed(passes.run(function)))
          return internalError();
      }
    report.signature = signatureOf(model, options.name);
    report.variants.push_back(describeKernels(model, processor()));
    for (const KernelReport &kernel : report.variants.back().kernels)
      steps.push_back(kernel.step);
    if (llvm::Error error =
            requireFused(report.variants.back(), options.requiredFusions))
      return error;
    return options.stage == Stage::Fused ? printFunctions()
                                         : llvm::Error::success();
  }

  /// Prints the wanted stage, or else leaves `program` in the LLVM dialect.
  llvm::Error lower() {
    announce(options, "generating code for " + processor());
    if (!gpu)
      program = emitProgram(model, *options.system, cpu);
    else if (llvm::Error error = emitProgram(model, *gpu).moveInto(program))
      return error;
    if (failed(verify(*program.host)) ||
        (gpu && failed(verify(*program.device))))
      return internalError();
    if (options.stage == Stage::Loops)
      return print(gpu ? *program.device : *program.host);
    return failed(lowerToLlvmDialect(program, cpu)) ? internalError()
                                                    : llvm::Error::success();
  }

  /// Prints the wanted stage, or else adds the variant's code to `library`.
  llvm::Error generate(llvm::LLVMContext &llvmContext, int64_t weightsOffset,
                       Library &library) {
    Variant variant{.processor = processor().str(),
                    .weightsOffset = weightsOffset,
                    .weightsSize = weightsSize(),
                    .kernelNames = program.kernelNames,
                    .failures = program.failures,
                    .steps = steps};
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

    auto code =
        translateModuleToLLVMIR(*program.host, llvmContext, processor());
    if (!code)
      return internalError();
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

  ArrayRef<Weight> weights() const { return program.weights; }
  int64_t weightsSize() const {
    return weights().empty()
               ? 0
               : weights().back().offset +
                     int64_t(weights().back().value.bytes().size());
  }

private:
  StringRef processor() const { return gpu ? gpu->name : cpu.name; }

  void describeSource(Report &report) {
    if (auto count = (*module)->getAttrOfType<IntegerAttr>(NodeCountAttrName))
      report.nodeCount = count.getInt();
    report.dataFiles.clear();
    if (auto files = (*module)->getAttrOfType<ArrayAttr>(DataFilesAttrName))
      for (StringRef file : files.getAsValueRange<StringAttr>())
        report.dataFiles.push_back(file.str());
  }

  llvm::Error print(Operation *op) {
    op->print(out, OpPrintingFlags().useLocalScope());
    out << '\n';
    return llvm::Error::success();
  }

  llvm::Error printFunctions() {
    for (func::FuncOp function : functionsOf(model))
      llvm::cantFail(print(function));
    return llvm::Error::success();
  }

  llvm::Error internalError() {
    return llvm::createStringError(
        "internal fault: " + diagnostics +
        "  note: this is a bug in fusec, not in the model\n"
        "  help: --reference builds without the optimizations, and may avoid "
        "it");
  }

  const CompileOptions &options;
  const Cpu &cpu;
  const Gpu *gpu;
  llvm::raw_ostream &out;
  std::string diagnostics;
  MLIRContext context;
  OwningOpRef<ModuleOp> module;
  func::FuncOp model;
  std::vector<Step> steps;
  Program program;
};

/// Collects variants. Those of one library share their weights if they are the
/// same.
class ArtifactBuilder {
public:
  explicit ArtifactBuilder(const CompileOptions &options) : options(options) {}

  llvm::Error add(std::unique_ptr<VariantCompiler> variant, const Cpu &cpu) {
    // An engine refuses a whole module for one instruction that it lacks.
    if (options.system->isWeb() || libraries.empty())
      libraries.push_back({.cpu = options.system->isWeb()
                                      ? &cpu
                                      : &Cpu::baselineOf(*options.system)});
    Library &library = libraries.back();
    auto same = [](const Weight &a, const Weight &b) {
      return a.offset == b.offset && a.value.bytes() == b.value.bytes();
    };
    for (const auto &[owner, offset] : ArrayRef(owners).take_back(
             library.weights.empty() ? 0 : owners.size()))
      if (llvm::equal(owner->weights(), variant->weights(), same))
        return variant->generate(context, offset, library);

    int64_t offset =
        roundUp(library.weightsSize(), FUSEC_WORKSPACE_ALIGNMENT).constant();
    for (const Weight &weight : variant->weights())
      library.weights.push_back({offset + weight.offset, weight.value.bytes()});
    return owners.emplace_back(std::move(variant), offset)
        .first->generate(context, offset, library);
  }

  llvm::Error write(Report &report) {
    announce(options, "writing machine code");
    Artifact artifact{report.signature, options.system, options.isStatic,
                      std::move(libraries)};
    for (Library &library : artifact.libraries)
      if (llvm::Error error = emitObject(artifact, library))
        return error;
    announce(options, "linking");
    Uninterrupted uninterrupted;
    return writeArtifact(options.folder, artifact).moveInto(report.files);
  }

private:
  const CompileOptions &options;
  llvm::LLVMContext context;
  /// The variants whose weights the artifact holds, and where.
  std::vector<std::pair<std::unique_ptr<VariantCompiler>, int64_t>> owners;
  llvm::SmallVector<Library, 0> libraries;
};

} // namespace

llvm::Expected<OwningOpRef<ModuleOp>> loadGraph(MLIRContext &context,
                                                const CompileOptions &options) {
  context.loadDialect<FcDialect>();
  auto module = options.build
                    ? options.build(context)
                    : importModel(context, options.model, options.import);
  if (!module || !options.gradientOrder)
    return module;
  // The backward graph mirrors the forward one, so that one's layout comes
  // first.
  auto model = (*module)->lookupSymbol<func::FuncOp>(ModelName);
  auto passes = PassManager::on<func::FuncOp>(&context);
  passes.addPass(createLayoutPass());
  if (failed(passes.run(model)))
    return llvm::createStringError("internal fault: fc-layout failed");
  for (int order = 0; order < options.gradientOrder; ++order)
    if (llvm::Error error = addGradients(model))
      return error;
  return module;
}

llvm::Expected<Report> compile(const CompileOptions &options,
                               llvm::raw_ostream &out) {
  bool writes = options.stage == Stage::Artifact && !options.folder.empty();
  bool needsCode = writes || (options.stage > Stage::Fused &&
                              options.stage != Stage::Artifact);
  Report report;
  ArtifactBuilder artifact(options);
  auto add = [&](const Cpu &cpu, const Gpu *gpu) -> llvm::Error {
    auto variant = std::make_unique<VariantCompiler>(options, cpu, gpu, out);
    if (llvm::Error error = variant->plan(report); error || !needsCode)
      return error;
    if (llvm::Error error = variant->lower();
        error || options.stage == Stage::Loops)
      return error;
    report.variants.back().weightBytes = variant->weightsSize();
    return artifact.add(std::move(variant), cpu);
  };
  for (const Gpu *gpu : options.gpus)
    if (llvm::Error error = add(Cpu::baselineOf(*options.system), gpu))
      return error;
  for (const Cpu *cpu : options.cpus)
    if (llvm::Error error = add(*cpu, nullptr))
      return error;
  if (writes)
    if (llvm::Error error = artifact.write(report))
      return error;
  return report;
}

} // namespace fusec
