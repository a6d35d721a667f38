#include "fusec/Passes/Passes.h"

#include "mlir/Transforms/Passes.h"

namespace fusec {

/// Folding would turn quantized weights into floats, so this comes first.
static void recognizeQuantization(OpPassManager &passes, bool isForGpu) {
  passes.addPass(createFoldConstantsPass({.dequantize = false}));
  passes.addPass(createStayQuantizedPass());
  passes.addPass(createQuantizeProductsPass({.gpu = isForGpu}));
  passes.addPass(createFoldConstantsPass());
  if (!isForGpu)
    passes.addPass(createNarrowWeightsPass());
  passes.addPass(createRequantizePass());
}

static void formKernels(OpPassManager &passes, const PipelineOptions &options,
                        bool isForGpu) {
  Optimization level = options.level;
  if (level != Optimization::Reference && options.quantized)
    recognizeQuantization(passes, isForGpu);
  else
    passes.addPass(createFoldConstantsPass());
  if (level != Optimization::Reference) {
    passes.addPass(createUnspreadPass({.padsFilters = options.winograd}));
    passes.addPass(createLayoutPass());
    passes.addPass(createFoldConstantsPass());
    passes.addPass(createCSEPass());
    passes.addPass(createFoldPadsPass());
    passes.addPass(
        createFoldScalesPass({.f16 = options.precision == Precision::F16}));
  }
  if (options.precision == Precision::F16)
    passes.addPass(createLiftWeightsPass());
  if (level == Optimization::Full)
    passes.addPass(createFormAttentionPass());
  // A GPU's teams cut up their own sums.
  if (level != Optimization::Reference && !isForGpu)
    passes.addPass(createSplitReductionsPass());
  if (level == Optimization::Reference || !isForGpu)
    passes.addPass(
        createWidenSumsPass({.always = level == Optimization::Reference}));
  FusePassOptions fusion{.scatters = isForGpu, .longRows = !isForGpu};
  if (level == Optimization::Unfused)
    fusion.maxOps = 0;
  if (level != Optimization::Reference)
    passes.addPass(createFusePass(fusion));
  if (level == Optimization::Full)
    passes.addPass(createInlinePass());
  passes.addPass(createOutlinePass());
  if (options.precision == Precision::F16 ||
      options.precision == Precision::Bf16)
    passes.addPass(createLowerPrecisionPass(
        {.bfloat = options.precision == Precision::Bf16}));
  passes.addPass(createFuseImagesPass());
  if (level != Optimization::Reference && !isForGpu)
    passes.addPass(createTabulatePass());
  passes.addPass(createExpandQuantizationPass());
  if (level == Optimization::Full)
    passes.addPass(createPlaceConcatsPass());
  if (level == Optimization::Full && isForGpu) {
    passes.addPass(createPadChannelsPass());
    passes.addPass(createFuseDepthwisePass());
  }
}

static void schedule(OpPassManager &passes, const PipelineOptions &options,
                     const Cpu *cpu, const Gpu *gpu) {
  StringRef processor = gpu ? gpu->name : cpu->name;
  ScheduleChooser choose;
  if (options.choose)
    choose = std::bind_front(options.choose, processor);
  if (!gpu && !cpu->flushes())
    passes.addPass(createFlushWeightsPass());
  passes.addPass(
      createSchedulePass({.processor = processor.str(),
                          .plain = options.level == Optimization::Reference,
                          .winograd = options.winograd,
                          .tf32 = options.precision == Precision::Tf32},
                         choose));
  passes.addPass(createShareTablesPass());
  if (gpu)
    return;
  if (options.level == Optimization::Full && options.turnBytes)
    passes.addPass(createGroupPass({.turnBytes = options.turnBytes}));
  passes.addPass(createShareWorkPass());
}

void addPhase(OpPassManager &passes, Phase phase,
              const PipelineOptions &options, const Cpu *cpu, const Gpu *gpu) {
  if (phase == Phase::FormKernels)
    formKernels(passes, options, gpu != nullptr);
  else if (phase == Phase::Schedule)
    schedule(passes, options, cpu, gpu);
  else
    passes.addPass(createPlanMemoryPass());
}

} // namespace fusec
