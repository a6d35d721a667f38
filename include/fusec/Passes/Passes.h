// Every graph-to-graph decision. Passes.td documents each pass.
#pragma once

#include "fusec/Graph/Ops.h"
#include "fusec/Target/Cpu.h"
#include "fusec/Target/Gpu.h"

#include "mlir/Pass/PassManager.h"

namespace fusec {

/// Enough work for many threads to share, beside the lines that a turn copies.
constexpr int64_t TurnBytes = 2 << 20;

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fusec/Passes/Passes.h.inc"

/// On a kernel that starts with a map: why that map joined no other kernel.
constexpr llvm::StringLiteral UnfusedAttrName = "fc.unfused";
/// On a kernel that reads what a group writes: why it is not in that group.
constexpr llvm::StringLiteral UngroupedAttrName = "fc.ungrouped";

enum class Optimization : uint8_t {
  Full,
  /// Tuned kernels, but one for each op.
  Unfused,
  /// The graph as imported, in generic loops.
  Reference,
};

/// What may be done with a model's `f32` tensors. On a CPU, `Tf32` is `F32`.
enum class Precision : uint8_t { F32, Tf32, F16, Bf16 };

/// One of a kernel's ranked schedules, perhaps with another band.
struct Choice {
  size_t number = 0;
  std::optional<int64_t> band;
};
/// Picks a kernel's schedule, given those that can run it, the likeliest first.
using ScheduleChooser = std::function<Choice(FusedOp, ArrayRef<ScheduleAttr>)>;
std::unique_ptr<Pass> createSchedulePass(SchedulePassOptions options,
                                         ScheduleChooser choose);

struct PipelineOptions {
  Optimization level = Optimization::Full;
  /// On a CPU: whether 3x3 convolutions may use Winograd's algorithms.
  bool winograd = true;
  /// Whether quantized values may stay integers.
  bool quantized = true;
  /// On a CPU: the size of a group's turns, or 0 for no groups.
  int64_t turnBytes = TurnBytes;
  /// Overrules the cost model, if set. It is also given the processor's name.
  std::function<Choice(StringRef, FusedOp, ArrayRef<ScheduleAttr>)> choose;
  Precision precision = Precision::F32;
};

/// From an imported model to planned kernels, in this order.
enum class Phase : uint8_t {
  /// The same for every CPU, and for every GPU. Up to its end the interpreter
  /// can run the model.
  FormKernels,
  Schedule,
  /// One pass, before which --tune and --verify see the final kernels.
  PlanMemory,
};

/// `passes` runs on a function. They are for `gpu`, or if that is null for
/// `cpu`.
void addPhase(OpPassManager &passes, Phase phase,
              const PipelineOptions &options, const Cpu *cpu = nullptr,
              const Gpu *gpu = nullptr);

} // namespace fusec
