// Collects the schedules that the algorithms offer for a kernel, and ranks
// them.
#pragma once

#include "Sizes.h"
#include "fusec/Graph/Addressing.h"
#include "fusec/Target/Cpu.h"
#include "fusec/Target/Gpu.h"
#include "fusec/Target/Instruction.h"

namespace fusec {

struct Candidate {
  ScheduleAttr schedule;
  /// Null if it reads the weights as they are.
  PackingAttr packing;
  /// The cycles that it takes. Null for the generic loops, which come last.
  std::function<double(const Sizes &)> cycles;
  /// Whether it needs the weights' totals too: see `fc.unpack`.
  bool needsTotals = false;
};

/// For an algorithm that has no rival: it beats every offer with a real cost.
inline double byRule(const Sizes &) { return 1; }

/// What an algorithm knows of the kernel, and where it leaves its offers.
class Ranking : public Addressing {
public:
  explicit Ranking(FusedOp kernel)
      : Addressing(kernel), context(kernel.getContext()),
        product(kernel.getAnchorAs<ProductOp>()),
        matrices(product ? product.getMatrices() : Matrices()), sizes(kernel) {}

  void offer(Candidate candidate) { offers.push_back(std::move(candidate)); }
  /// The offers, the best over the whole range of sizes first.
  std::vector<Candidate> sorted() const;
  /// `few` where `size` is at most `limit`, and `many` elsewhere.
  ScheduleAttr switchAt(Dim size, int64_t limit, ScheduleAttr few,
                        ScheduleAttr many) const;

  /// Whether the anchor is a product that tiles can take.
  bool isTileable() const {
    return product && matrices.isRegular && !keepsChannelsApart(anchor) &&
           !llvm::is_contained(shapeOf(anchor->getOperand(1)), 0);
  }
  /// Whether the product's rows lie a fixed distance apart in all its tensors.
  bool hasEvenRows() const {
    return matrices.isExplicit && !layoutOf(0).pixels &&
           pixelAxis(&layoutOf(0));
  }
  /// The first instruction of `processor` that takes the product's types and
  /// passes `test`, or `f32` for a kernel that converts them `toFloats`. Null
  /// if there is none.
  const Instruction *findInstruction(const auto &processor, auto test,
                                     bool toFloats = false) const {
    auto typeOf = [&](Value tensor) {
      return toFloats ? FUSEC_FLOAT32 : abiType(elementOf(tensor));
    };
    return findInstruction(processor, typeOf(anchor->getOperand(0)),
                           typeOf(anchor->getOperand(1)),
                           typeOf(anchor->getResult(0)), test);
  }
  /// The same for any types.
  static const Instruction *findInstruction(const auto &processor,
                                            FusecType left, FusecType right,
                                            FusecType sum, auto test) {
    auto has = [&](StringRef feature) { return processor.has(feature); };
    for (const Instruction &row : Instruction::all())
      if (row.accepts(left, right, sum) && llvm::any_of(row.needs, has) &&
          test(row))
        return &row;
    return nullptr;
  }

  MLIRContext *const context;
  /// Null and empty unless the anchor is one.
  ProductOp product;
  const Matrices matrices;
  /// For what must be settled before the cost is known.
  const Sizes sizes;

protected:
  std::vector<Candidate> offers;
};

struct CpuRanking : Ranking {
  CpuRanking(FusedOp kernel, const Cpu &cpu, bool allowsWinograd)
      : Ranking(kernel), cpu(cpu), allowsWinograd(allowsWinograd) {}

  /// Nearly all arithmetic is on 32 bits.
  int64_t lanes() const { return cpu.vectorBytes / 4; }
  /// `chosen`, or a switch to another offer where it has too few rows.
  ScheduleAttr serveFewRows(const Candidate &chosen) const;

  const Cpu &cpu;
  bool allowsWinograd;
};

struct GpuRanking : Ranking {
  /// Of a block whose threads share nothing.
  static constexpr int64_t BlockThreads = 256;
  /// Each block of a split launch may need a counter and a half.
  static constexpr int64_t MostSplitBlocks = FUSEC_DEVICE_COUNTERS / 2;

  GpuRanking(FusedOp kernel, const Gpu &gpu, bool allowsTf32)
      : Ranking(kernel), gpu(gpu), allowsTf32(allowsTf32) {}

  /// Enough for the narrowest result to be stored in whole vectors.
  int64_t lanes() const;
  /// See SplitAttr.
  SplitAttr split(int64_t fill, Dim most) const;
  /// If the product's rows vary, offers a switch among the offers so far.
  void offerSwitchByRows();

  const Gpu &gpu;
  bool allowsTf32;
};

/// Offers the schedules of the algorithm `Attr` that suit the kernel, if any.
/// Its file in passes/Algorithms defines this.
template <typename Attr> void propose(CpuRanking &ranking);
template <typename Attr> void propose(GpuRanking &ranking);

} // namespace fusec
