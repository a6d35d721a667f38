// The register tile that convolutions and matrix products share, and the order
// in which tiles are visited.
#pragma once

#include "Emitters.h"

#include "fusec/Target/Instruction.h"

namespace fusec::codegen {

/// One loop of a tile's reduction. Steps count elements of the source, and
/// rows of the weights' [taps * channels, outputs] matrix.
struct Reduction {
  Index count, sourceStep, depthStep;
};

/// Some neighbouring output channels of one group, and their packed weights.
struct Block {
  Pointer weights;
  /// The first channel, within the group, and how many there are.
  Index first, count;
  /// From its first channel on, if the instruction takes bytes: see
  /// `fc.unpack`.
  Pointer totals;
};

/// While several tiles pass over `depth` rows of streamed weights, each brings
/// in its share of the next `depth` rows, so that memory is never idle.
struct Prefetch {
  Index tile;
  /// From Tiler::prefetchShare.
  Index share;
  Index depth;
};

/// `sums` plus the products of `left` and `right`, which have the instruction's
/// types and `depth` neighbouring elements for each sum.
Value multiplyAdd(Emitter &e, const Instruction &instruction, Value left,
                  Value right, Value sums);

/// Emits `body` for block `number` of `outputs` channels in blocks of `width`:
/// once for whole blocks, and once more if the last one is smaller.
void withBlock(Emitter &e, Dim outputs, int64_t width, Pointer weights,
               Index number, function_ref<void(const Block &)> body);

/// Computes the `tile`s of a kernel's product.
class Tiler {
public:
  Tiler(const Kernel &kernel, TileAttr tile);

  /// Whether the left operand is as the instruction needs it: of its type, with
  /// channels that fill its steps and are neighbours if a step takes several.
  bool readsInPlace() const {
    const Access &source = kernel.operand(0);
    return source.stored == leftType &&
           (instruction.depth == 1 ||
            (source.strides.back() == 1 &&
             isMultiple(channels, instruction.depth)));
  }
  Dim blockCount() const { return ceilDiv(outputs, width); }
  /// For block `number` of the packed weights of `matrix`, which is a position
  /// of their batch and a group.
  void withBlock(Indices matrix, Index number,
                 function_ref<void(const Block &)> body) const;

  /// The sums of the pixels at `rows`, of `leftType`, times `block`. `loops`
  /// are outermost first and end with the channels; they start at row `depth`
  /// of the weights.
  Values multiply(ArrayRef<Pointer> rows, const Block &block, Index depth,
                  SmallVector<Reduction> loops, Prefetch prefetch = {}) const;
  /// Calls `body(row, channel within the block, lanes, value)` for each result.
  void store(const Values &sums, const Block &block,
             function_ref<void(Index, Index, Lanes, Value)> body) const;
  /// The sums in each row of a tile.
  int64_t columnsOf(const Block &block) const;
  /// Those lanes of the sums in `column` that `block` has.
  Lanes lanesOf(const Block &block, int64_t column) const {
    return {unit, min(block.count - column * unit, unit)};
  }
  /// The elements of each row of weights that fall to one of `tiles`.
  Index prefetchShare(Index tiles) const {
    return ceilDiv(Index(width), tiles);
  }

  /// If the task is far from its tensors, the first `block` asks for a tile's
  /// worth of `tensor`, somewhat further along `axis` than the pixel `at`.
  void fetchAhead(const Task &task, const Block &block, const Access &tensor,
                  const Indices &at, size_t axis) const;

  /// Cuts `lines` into bands of at most `longest`, and visits this task's share
  /// of the pairs of a band and one of `columns`: `body(first line, end line,
  /// first column, end column)`.
  void forEachBand(const Task &task, Index lines, Index longest, Index columns,
                   function_ref<void(Index, Index, Index, Index)> body) const;

  const Instruction &instruction;
  /// Those of the instruction.
  const Type leftType, rightType, sumType;

private:
  /// The `depth` elements at each of the instruction's `rows`, `offset` on, for
  /// every sum of a vector.
  Value broadcast(ArrayRef<Pointer> rows, Index offset) const;
  /// What the zero point takes off each sum of a row, for multiply's arguments.
  Values startSums(const Block &block, Index depth,
                   ArrayRef<Reduction> taps) const;

  const Kernel &kernel;
  Emitter &e;
  TileAttr tile;
  /// Of one group.
  Dim channels, outputs;
  bool narrow;
  /// A sum holds `unit` outputs, and a block `width`.
  int64_t lanes, unit, width;
};

} // namespace fusec::codegen
