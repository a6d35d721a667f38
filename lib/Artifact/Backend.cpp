#include "Parts.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec {

// The CPU's emitters have already unrolled and vectorized; what is left is to
// clean up their address arithmetic.
constexpr StringLiteral CpuPipeline =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),early-cse<memssa>,instcombine<no-verify-"
    "fixpoint>,"
    "simplifycfg,adce)";
constexpr StringLiteral GpuPipeline = "default<O2>";

/// For x86, LLVM 22 stores a lone lane at its width before a truncation, and so
/// overwrites its neighbours. A mask may become constant only by optimizing.
static void storeLoneLanes(Function &function) {
  for (Instruction &each : make_early_inc_range(instructions(function))) {
    auto *store = dyn_cast<IntrinsicInst>(&each);
    if (!store || store->getIntrinsicID() != Intrinsic::masked_store)
      continue;
    auto *mask = dyn_cast<Constant>(store->getArgOperand(2));
    if (!mask)
      continue;
    auto isSet = [&](unsigned lane) {
      return mask->getAggregateElement(lane)->isOneValue();
    };
    unsigned width = cast<FixedVectorType>(mask->getType())->getNumElements();
    if (!isSet(0) || any_of(seq(1U, width), isSet))
      continue;
    IRBuilder<> builder(store);
    builder.CreateAlignedStore(
        builder.CreateExtractElement(store->getArgOperand(0), uint64_t{0}),
        store->getArgOperand(1), store->getParamAlign(1));
    store->eraseFromParent();
  }
}

Backend::Backend(const Triple &triple, StringRef processor,
                 StringRef features) {
  [[maybe_unused]] static const bool Initialized = [] {
#define INITIALIZE(Name)                                                       \
  LLVMInitialize##Name##TargetInfo();                                          \
  LLVMInitialize##Name##Target();                                              \
  LLVMInitialize##Name##TargetMC();                                            \
  LLVMInitialize##Name##AsmPrinter()
    INITIALIZE(AArch64);
    INITIALIZE(NVPTX);
    INITIALIZE(WebAssembly);
    INITIALIZE(X86);
#undef INITIALIZE
    LLVMInitializeAArch64AsmParser();
    LLVMInitializeX86AsmParser();
    return true;
  }();
  std::string unused;
  machine.reset(
      TargetRegistry::lookupTarget(triple, unused)
          ->createTargetMachine(triple, processor, features, {},
                                triple.isWasm() ? Reloc::Static : Reloc::PIC_));
}

static std::string featuresOf(const Cpu &cpu) {
  SmallVector<StringRef> names = cpu.extensions();
  copy_if(cpu.features, std::back_inserter(names),
          std::not_fn(&StringRef::empty));
  return "+" + join(names, ",+");
}

Backend::Backend(const System &system, const Cpu &cpu)
    : Backend(system.triple(), cpu.llvmName, featuresOf(cpu)) {
  this->cpu = &cpu;
}

Backend::Backend(const Gpu &gpu)
    : Backend(Triple("nvptx64-nvidia-cuda"), gpu.name, gpu.ptxFeature) {}

void Backend::adopt(Module &module) const {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
}

void Backend::optimize(Module &module) {
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr(Attribute::NoUnwind);
    function.addFnAttr("no-builtins");
    if (!cpu) {
      function.addFnAttr(Attribute::Convergent);
      // On a CPU the runtime sets this mode. PTX has it in each instruction.
      function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
      continue;
    }
    std::string bits = std::to_string(cpu->vectorBytes * 8);
    function.addFnAttr("target-cpu", machine->getTargetCPU());
    function.addFnAttr("target-features", machine->getTargetFeatureString());
    function.addFnAttr("min-legal-vector-width", bits);
    function.addFnAttr("prefer-vector-width", bits);
  }

  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraph;
  ModuleAnalysisManager modules;
  PassInstrumentationCallbacks callbacks;
  OptNoneInstrumentation optNone(/*DebugLogging=*/false);
  optNone.registerCallbacks(callbacks);
  PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.SLPVectorization = false;
  PassBuilder builder(machine.get(), tuning, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, cpu ? CpuPipeline : GpuPipeline));
  passes.run(module, modules);
  if (machine->getTargetTriple().isWasm())
    for (Function &function : module)
      if (!function.isDeclaration() && !function.hasOptNone())
        artifact::shapeForWebAssembly(
            function, *cpu,
            functions.getResult<ScalarEvolutionAnalysis>(function));
  if (machine->getTargetTriple().isX86())
    for_each(module, storeLoneLanes);
  if (cpu)
    artifact::callMathFunctions(module, *cpu);
}

namespace {

/// With AVX-512, LLVM's scheduler moves a tile's loads so far ahead that its
/// sums no longer fit the registers. Those processors reorder by themselves.
/// One module may hold code for several levels, so this decides by function.
struct SchedulerGate : OptPassGate {
  explicit SchedulerGate(Module &module) : context(module.getContext()) {
    for (Function &function : module)
      if (function.getFnAttribute("target-features")
              .getValueAsString()
              .contains("+avx512f"))
        inOrder.insert(("function (" + function.getName() + ")").str());
    context.setOptPassGate(*this);
  }
  ~SchedulerGate() override { context.setOptPassGate(getGlobalPassGate()); }

  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef pass, StringRef function) const override {
    return pass != "machine-scheduler" || !inOrder.contains(function);
  }

  LLVMContext &context;
  StringSet<> inOrder;
};

} // namespace

SmallString<0> Backend::emit(Module &module, CodeGenFileType type) {
  SmallString<0> code;
  raw_svector_ostream stream(code);
  SchedulerGate gate(module);
  legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, type);
  passes.run(module);
  if (cpu)
    return code;
  return artifact::correctPtx(code);
}

} // namespace fusec
