// The outputs decide whether a model passes. If one is wrong, further compiles
// look for the cause. In a quantized model that may be mere rounding.
#include "fusec/Verify/Verify.h"

#include "Probes.h"

#include "fusec/Trial/Trial.h"

#include <cmath>

namespace fusec {
namespace verification {
namespace {

using Tensors = SmallVector<HostTensor>;

/// Next to a tie, a quantized value may round either way. That happens to at
/// most this share of a kernel's results, and can move the outputs this far.
constexpr double MostTies = 0.005, MostDrift = 0.25;

double defaultTolerance(ModuleOp module, Precision precision) {
  constexpr double Single = 2e-4, Half = 1e-2, Bfloat = 5e-2;
  double tolerance = precision == Precision::F32    ? Single
                     : precision == Precision::Bf16 ? Bfloat
                                                    : Half;
  module.walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      if (auto tensor = dyn_cast<RankedTensorType>(type))
        tolerance =
            std::max(tolerance, tensor.getElementType().isBF16()  ? Bfloat
                                : tensor.getElementType().isF16() ? Half
                                                                  : Single);
  });
  return tolerance;
}

bool holdsNumber(const HostTensor &tensor) {
  return tensor.element().isFloat()
             ? llvm::any_of(tensor.values<double>(),
                            [](double value) { return std::isfinite(value); })
             : tensor.size() > 0;
}

/// `options`, with `hook` called on `main`, ahead of any that it has.
template <typename Hook>
CompileOptions watched(CompileOptions options, Hook hook) {
  options.beforePass = [hook, next = options.beforePass](
                           Phase phase, StringRef pass, func::FuncOp function) {
    if (function.getName() == ModelName)
      hook(phase, pass, function);
    if (next)
      next(phase, pass, function);
  };
  return options;
}

/// Runs the passes, and generates no code.
llvm::Error plan(CompileOptions options) {
  options.folder.clear();
  return compile(options, llvm::nulls()).takeError();
}

/// The start of a hint, with the flags that are not given yet.
std::string waysAround(const PipelineOptions &pipeline) {
  if (pipeline.level == Optimization::Reference)
    return "";
  std::string flags = pipeline.winograd ? "--no-winograd or " : "";
  flags += pipeline.level == Optimization::Full ? "--no-fuse or " : "";
  return flags + "--reference may avoid a fault of fusec's; ";
}

class Verifier {
public:
  Verifier() : context(MLIRContext::Threading::DISABLED) {
    // The compiles report the same warnings.
    context.getDiagEngine().registerHandler([](Diagnostic &) {});
  }

  llvm::Error runReference(const CompileOptions &options,
                           const VerifyOptions &settings) {
    auto module = loadGraph(context, options);
    if (!module)
      return module.takeError();
    auto model = (*module)->lookupSymbol<func::FuncOp>(ModelName);
    signature = signatureOf(model, options.name);
    tolerance = settings.tolerance.value_or(
        defaultTolerance(**module, options.pipeline.precision));
    (*module)->walk([&](QuantizeOp) { isQuantized = true; });
    drift = settings.tolerance.value_or(MostDrift);
    if (options.progress)
      options.progress("running the reference interpreter");
    if (llvm::Error error =
            findInputs(model, settings, expected).moveInto(inputs))
      return error;
    for (auto [output, values] : llvm::zip(signature.outputs, expected))
      if (options.warn && !holdsNumber(values))
        options.warn("--verify says little of output '" + output.name +
                     "': it has no finite value on these inputs\n"
                     "  help: give real ones with -i");
    return llvm::Error::success();
  }

  /// `variant` has only `processor`. Returns a line for the user.
  llvm::Expected<std::string> check(const CompileOptions &variant,
                                    StringRef processor) {
    llvm::Expected<Tensors> actual = execute(variant);
    if (!actual)
      return actual.takeError();
    Comparison comparison = compareOutputs(*actual);
    if (comparison.difference.empty())
      return llvm::formatv("  {0}: the largest error is {1:e1}, of {2:e1} "
                           "allowed",
                           processor, comparison.largestError, tolerance);
    llvm::Expected<std::string> cause = findCause(variant, *actual);
    if (cause && cause->empty()) {
      comparison =
          compareOutputs(*actual, {.error = drift, .coversIntegers = true});
      if (comparison.difference.empty())
        return llvm::formatv(
            "  {0}: each kernel is right on its own operands. Ties that round "
            "the other way\n    move the outputs by up to {1:e1}, of {2:e1} "
            "allowed",
            processor, comparison.largestError, drift);
      *cause = llvm::formatv(
          "each kernel is right on its own operands, but the outputs move by "
          "more than {0:e1}: ties may round the other way",
          drift);
    }
    return llvm::createStringError(llvm::formatv(
        "--verify failed for {0}: {1}\n  note: {2}\n"
        "  note: it ran on {3}, with a tolerance of {4:e1}\n"
        "  help: {5}a larger --tolerance allows for a model that magnifies "
        "rounding",
        processor,
        cause ? *cause
              : "the search for the cause stopped: " +
                    toString(cause.takeError()),
        comparison.difference, inputs.description, tolerance,
        waysAround(variant.pipeline)));
  }

  StringRef describeInputs() const { return inputs.description; }

private:
  llvm::Expected<Tensors> execute(const CompileOptions &variant) {
    llvm::Expected<Trial> trial = Trial::build(variant, /*threads=*/0);
    if (!trial)
      return trial.takeError();
    auto outputs = trial->run(
        llvm::map_to_vector(inputs.arrays, [](const HostArray &array) {
          return FusecTensor{array.type, std::ssize(array.shape),
                             array.shape.data(), array.data.data()};
        }));
    if (!outputs)
      return llvm::createStringError(
          "--verify: the reference interpreter ran, but the compiled model "
          "stopped: " +
          toString(outputs.takeError()));
    return llvm::map_to_vector(*outputs, [&](const FusecOutput &output) {
      const FusecTensor &tensor = output.tensor;
      const auto *data = static_cast<const std::byte *>(tensor.data);
      return toTensor(context, {FusecType(tensor.type),
                                {tensor.dims, tensor.dims + tensor.rank},
                                {data, data + output.size}});
    });
  }

  Comparison compareOutputs(ArrayRef<HostTensor> actual) const {
    return compareOutputs(actual, {tolerance});
  }

  Comparison compareOutputs(ArrayRef<HostTensor> actual,
                            Tolerance allowed) const {
    Comparison all;
    for (auto [output, got, want] :
         llvm::zip(signature.outputs, actual, expected)) {
      Comparison one =
          compare(got, want,
                  output.pixelFormat.empty() ? allowed : allowed.forPixels());
      if (got.shape() != want.shape() && one.difference.empty())
        one.difference = "its shape is " + toString(Shape(got.shape()));
      if (!one.difference.empty())
        return {"output '" + output.name + "' is wrong: " + one.difference};
      all.largestError = std::max(all.largestError, one.largestError);
    }
    return all;
  }

  /// Empty if the model is quantized, and all its kernels are right.
  llvm::Expected<std::string> findCause(const CompileOptions &variant,
                                        ArrayRef<HostTensor> suspect) {
    Probes probes(inputs, context);
    CompileOptions probed =
        watched(variant, [&](Phase phase, StringRef, func::FuncOp model) {
          probes.beforePass(phase, model);
        });
    llvm::Expected<Tensors> actual = execute(probed);
    if (!actual)
      return actual.takeError();
    auto isRepeated = [&](const auto &pair) {
      return compare(std::get<0>(pair), std::get<1>(pair), {tolerance})
          .difference.empty();
    };
    if (!llvm::all_of(llvm::zip(*actual, suspect), isRepeated))
      return "the results change when no memory is reused";
    if (isQuantized) {
      probes.isolateKernels(*actual);
      if (llvm::Error error = plan(probed))
        return error;
      if (!probes.failure.empty())
        return llvm::createStringError(probes.failure);
      return probes.findWrongKernel(*actual,
                                    {.error = tolerance, .strays = MostTies});
    }
    if (!probes.failure.empty() ||
        !compareOutputs(probes.outputs()).difference.empty())
      return findWrongPass(variant);
    std::string kernel = probes.findWrongKernel(*actual, {tolerance});
    return kernel.empty() ? "no one kernel is beyond the tolerance, but their "
                            "errors add up"
                          : kernel;
  }

  /// For a graph that was wrong before it had any code.
  llvm::Expected<std::string> findWrongPass(const CompileOptions &variant) {
    std::string last, culprit;
    auto look = [&](Phase phase, StringRef pass, func::FuncOp model) {
      if (culprit.empty() && !last.empty()) {
        auto outputs =
            llvm::expectedToStdOptional(interpretStage(model, inputs, context));
        if (!outputs || !compareOutputs(*outputs).difference.empty() ||
            phase != Phase::FormKernels)
          culprit = last;
      }
      last = pass;
    };
    if (llvm::Error error = plan(watched(variant, look)))
      return error;
    return "the pass " + culprit + " changes what the graph computes";
  }

  MLIRContext context;
  Signature signature;
  Inputs inputs;
  Tensors expected;
  double tolerance = 0, drift = 0;
  bool isQuantized = false;
};

} // namespace
} // namespace verification

llvm::Expected<std::string> verifyModel(CompileOptions options,
                                        const VerifyOptions &settings) {
  // As inputs and outputs, states can start from more than zeros, and be seen.
  options.states.clear();
  std::vector<std::pair<StringRef, CompileOptions>> variants;
  std::string absent;
  auto add = [&](const auto *processor, auto list) {
    if (!runsHere(*processor)) {
      absent += (absent.empty() ? "" : ", ") + processor->name.str();
      return;
    }
    CompileOptions &one =
        variants.emplace_back(processor->name, options).second;
    one.cpus.clear();
    one.gpus.clear();
    (one.*list).push_back(processor);
  };
  for (const Gpu *gpu : options.gpus)
    add(gpu, &CompileOptions::gpus);
  for (const Cpu *cpu : options.cpus)
    add(cpu, &CompileOptions::cpus);
  if (variants.empty())
    return llvm::createStringError("--verify: this machine can't run " +
                                   absent);
  if (!absent.empty() && options.warn)
    options.warn("not verified, since this machine can't run it: " + absent);

  verification::Verifier verifier;
  if (llvm::Error error = verifier.runReference(options, settings))
    return error;
  std::string text = "Verified against the reference interpreter on " +
                     verifier.describeInputs().str();
  for (const auto &[processor, variant] : variants) {
    llvm::Expected<std::string> line = verifier.check(variant, processor);
    if (!line)
      return line.takeError();
    text += "\n" + *line;
  }
  return text;
}

} // namespace fusec
