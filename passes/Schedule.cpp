#include "Support/ConstantFolder.h"
#include "Support/KernelBuilder.h"
#include "Support/Packing.h"
#include "Support/Ranking.h"
#include "fusec/Graph/Dispatch.h"
#include "fusec/Passes/Passes.h"

#include "llvm/Support/xxhash.h"

namespace fusec {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// The same for copies of a product's constant weights, and 0 if it has none. A
/// rare confusion only sways the choice between two equally good schedules.
size_t identifyWeights(const Ranking &ranking) {
  constexpr size_t SampleBytes = 4096;
  auto constant = ranking.product
                      ? anchorInput(ranking.op, 1).getDefiningOp<ConstantOp>()
                      : nullptr;
  if (!constant)
    return 0;
  HostTensor values(constant);
  return llvm::xxh3_64bits(
      StringRef(values.bytes().data(), values.bytes().size())
          .take_front(SampleBytes));
}

struct Schedule : impl::SchedulePassBase<Schedule> {
  using Base::Base;

  void runOnOperation() override {
    if (!Cpu::named(processor) && !Gpu::named(processor)) {
      getOperation().emitError("unknown processor ") << processor;
      return signalPassFailure();
    }
    packings.clear();
    ConstantFolder folder(getOperation());
    for (FusedOp kernel : llvm::to_vector(getOperation().getOps<FusedOp>()))
      if (!kernel.getSchedule())
        schedule(kernel, folder);
    folder.eraseDeadOps();
  }

  void schedule(FusedOp kernel, ConstantFolder &folder) {
    Candidate chosen = choose(kernel);
    kernel.setScheduleAttr(chosen.schedule);
    if (chosen.packing)
      pack(kernel, chosen, folder);
  }

  Candidate choose(FusedOp kernel) {
    if (const Cpu *cpu = Cpu::named(processor))
      return plain ? Candidate{LoopsAttr::get(&getContext(), /*lanes=*/1,
                                              /*strip=*/0)}
                   : rank<Cpu>(CpuRanking(kernel, *cpu, winograd));
    return plain ? Candidate{ThreadsAttr::get(&getContext(), /*lanes=*/1,
                                              GpuRanking::BlockThreads,
                                              /*resident=*/0)}
                 : rank<Gpu>(GpuRanking(kernel, *Gpu::named(processor), tf32));
  }

  template <typename Processor> Candidate rank(auto ranking) {
    AllAttributes::forEach([&]<typename Attr>(Attr) {
      if constexpr (AlgorithmFor<Attr, Processor>)
        propose<Attr>(ranking);
    });
    std::vector<Candidate> ranked = ranking.sorted();
    auto promote = [&](auto test) {
      if (auto best = llvm::find_if(ranked, test); best != ranked.end())
        std::rotate(ranked.begin(), best, best + 1);
    };
    size_t weights = identifyWeights(ranking);
    PackingAttr &earlier = packings[weights];
    promote([&](const Candidate &candidate) {
      constexpr double Slack = 1.01;
      return earlier && candidate.packing == earlier &&
             candidate.cycles(ranking.sizes) <=
                 ranked.front().cycles(ranking.sizes) * Slack;
    });
    promote([&](const Candidate &candidate) {
      return StringRef(candidate.schedule.describe()).starts_with(prefer);
    });
    Choice choice;
    if (overrule)
      choice = overrule(
          ranking.op,
          llvm::map_to_vector(ranked, std::mem_fn(&Candidate::schedule)));
    Candidate chosen = ranked[choice.number];
    if (choice.band)
      chosen.schedule = chosen.schedule.withBand(*choice.band);
    if (weights)
      earlier = chosen.packing;
    if constexpr (std::same_as<Processor, Cpu>)
      chosen.schedule = ranking.serveFewRows(chosen);
    return chosen;
  }

  /// Passes the weights packed: at compile time if they are constant, or else
  /// by kernels of their own.
  void pack(FusedOp kernel, const Candidate &chosen, ConstantFolder &folder) {
    auto product = kernel.getAnchorAs<ProductOp>();
    Value unpacked = product->getOperand(1);
    auto view = unpacked.getDefiningOp<ViewOp>();
    BlockArgument argument = argumentOf(unpacked);
    GraphBuilder builder(product.getLoc(), kernel);
    auto pass = [&](Value outside) -> Value {
      outside = materialize(folder.foldNew(outside), folder);
      kernel.getInputsMutable().append(outside);
      return kernel.getBody().addArgument(outside.getType(), outside.getLoc());
    };
    auto original = [&] {
      Value weights = anchorInput(kernel, 1);
      return view ? builder.view(weights, GraphBuilder::axesOf(view)) : weights;
    };
    Matrices matrices = product.getMatrices();
    Value packed =
        pass(packWeights(builder, original(), matrices, chosen.packing));
    Value totals = chosen.needsTotals
                       ? pass(sumWeights(builder, original(), matrices))
                       : nullptr;
    if (const Gpu *gpu = Gpu::named(processor);
        gpu && gpu->overlapsKernels() &&
        kernel.getInputs().back().getDefiningOp<ConstantOp>())
      kernel.setScheduleAttr(
          cast<ScheduleAttr>(kernel.getScheduleAttr().replace(
              [](BlockAttr block) { return block.withEarlyWeights(); })));

    builder.setInsertionPoint(product);
    product->setOperand(1, UnpackOp::create(builder, unpacked.getType(), packed,
                                            totals, chosen.packing));
    if (view && view->use_empty())
      view.erase();
    if (argument.use_empty()) {
      Value input = kernel.getInputs()[argument.getArgNumber()];
      kernel.getInputsMutable().erase(argument.getArgNumber());
      kernel.getBody().eraseArgument(argument.getArgNumber());
      folder.eraseIfDead(input.getDefiningOp());
    }
  }

  /// `value`, with a kernel for each step of packing that it is made from.
  Value materialize(Value value, ConstantFolder &folder) {
    Operation *op = value.getDefiningOp();
    if (!isComputation(op) && !isa_and_present<ViewOp, ReshapeOp>(op))
      return value;
    for (OpOperand &operand : op->getOpOperands())
      operand.set(materialize(operand.get(), folder));
    if (isa<ReshapeOp>(op))
      return value;
    FusedOp kernel;
    if (isa<ViewOp>(op)) {
      kernel = buildCopy(value, op);
      op->replaceAllUsesWith(kernel);
      op->erase();
    } else {
      kernel = buildKernel(op, op, Views::Leave);
    }
    schedule(kernel, folder);
    return kernel.getResult(0);
  }

  ScheduleChooser overrule;
  std::map<size_t, PackingAttr> packings;
};

} // namespace

std::unique_ptr<Pass> createSchedulePass(SchedulePassOptions options,
                                         ScheduleChooser choose) {
  auto pass = std::make_unique<Schedule>(std::move(options));
  pass->overrule = std::move(choose);
  return pass;
}

} // namespace fusec
