#include "fusec/Driver/Compile.h"

#include "Ends.h"
#include "VariantCompiler.h"
#include "fusec/Driver/Files.h"
#include "fusec/Passes/Gradient.h"

#include <list>

namespace fusec {
namespace {

/// Collects variants, and stores once the weights that they have in common.
class ArtifactBuilder {
public:
  explicit ArtifactBuilder(const CompileOptions &options) : options(options) {}

  llvm::Error add(std::unique_ptr<VariantCompiler> variant, const Cpu &cpu,
                  VariantReport &report) {
    // An engine refuses a whole module for one instruction that it lacks.
    bool isAlone = options.system->isWeb();
    if (isAlone || libraries.empty()) {
      libraries.push_back(
          {.cpu = isAlone ? &cpu : &Cpu::baselineOf(*options.system)});
      firstShelf = shelves.size();
    }
    // Weights as the model has them suit every variant.
    if (!options.isSmall || shelves.size() == firstShelf)
      shelves.push_back(
          {roundUp(libraries.back().weightsSize(), FUSEC_WORKSPACE_ALIGNMENT)
               .constant()});
    Shelf &own = shelves.back();
    size_t earlier = own.table.weights().size();
    if (llvm::Error error = variant->lower(own.table);
        error || options.stage == Stage::Loops)
      return error;
    report.weightBytes = own.table.bytes();
    report.scratch = simplify(variant->scratchBytes());

    Shelf &twin = *llvm::find_if(
        llvm::drop_begin(shelves, firstShelf),
        [&](const Shelf &each) { return each.table == own.table; });
    if (llvm::Error error =
            variant->generate(context, twin.offset, libraries.back()))
      return error;
    if (&twin != &own) {
      shelves.pop_back();
      return llvm::Error::success();
    }
    for (const auto &weight : own.table.weights().drop_front(earlier))
      libraries.back().weights.push_back(
          {own.offset + weight.offset, weight.value.bytes()});
    owners.push_back(std::move(variant));
    return llvm::Error::success();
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
  struct Shelf {
    int64_t offset;
    WeightTable table;
  };

  const CompileOptions &options;
  llvm::LLVMContext context;
  /// The variants whose weights the artifact holds.
  std::vector<std::unique_ptr<VariantCompiler>> owners;
  std::list<Shelf> shelves;
  /// Of the last library.
  size_t firstShelf = 0;
  llvm::SmallVector<Library, 0> libraries;
};

} // namespace

llvm::Expected<OwningOpRef<ModuleOp>> loadGraph(MLIRContext &context,
                                                const CompileOptions &options) {
  context.loadDialect<FcDialect>();
  auto module = options.build
                    ? options.build(context)
                    : importModel(context, options.model, options.import);
  if (!module)
    return module;
  auto model = (*module)->lookupSymbol<func::FuncOp>(ModelName);
  if (llvm::Error error = declareStates(model, options.states))
    return error;
  if (llvm::Error error = declareImages(model, options.images))
    return error;
  if (!options.gradientOrder)
    return module;
  // The backward graph mirrors the forward one, so that one's layout comes
  // first.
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
    return artifact.add(std::move(variant), cpu, report.variants.back());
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
