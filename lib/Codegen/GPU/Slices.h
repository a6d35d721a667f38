// How the operands of a matrix product get into shared memory.
#pragma once

#include "Emitters.h"

namespace fusec::codegen {

/// One slice of an operand in shared memory: for each pixel or output channel,
/// a row of 16-byte chunks along the reduction. The rows keep their chunks in
/// different orders, so that any eight neighbouring rows have the same chunk in
/// different banks.
struct Slice {
  static constexpr int64_t Banks = Gpu::LineBytes / Gpu::VectorBytes;

  int64_t chunkLength() const {
    return Gpu::VectorBytes / byteWidth(first.element);
  }
  /// The elements of a row.
  int64_t length() const { return chunks * chunkLength(); }
  /// The slice that starts `rows` further on, a multiple of eight.
  Slice after(Index rows) const { return {first + rows * length(), chunks}; }

  /// Chunk `number + later` of row `row + further`, where the first two share
  /// no bit. The order repeats every eight rows and chunks, so the constants
  /// take few address registers.
  Pointer chunk(Index row, Index number, int64_t further = 0,
                int64_t later = 0) const {
    int64_t turns = std::min(chunks, Banks);
    row = row + further % Banks;
    number = number ^ (row / (Banks / turns) % turns) ^ later % Banks;
    int64_t beyond = further / Banks * Banks * chunks + later / Banks * Banks;
    return (first + (row * chunks + number) * chunkLength() +
            beyond * chunkLength())
        .alignedTo(Gpu::VectorBytes);
  }

  Pointer first;
  int64_t chunks;
};

/// A matrix that need not exist in memory as such. An element's coordinates in
/// `tensor` are the sum of a part for its row and one for its step along the
/// reduction. So a thread finds its rows once, and then only adds to them.
struct Operand {
  struct Place {
    Indices at;
    /// If not, the elements there are zero.
    Index exists = 1;
  };

  Value tensor;
  std::function<Place(Index)> row, step;
  /// The axes on which the sum may lie in the padding, with their extents.
  SmallVector<std::pair<size_t, Dim>, 3> limits;
  /// The axis along which neighbouring steps lie, in runs of a multiple of
  /// `run` that exist as a whole or not at all.
  size_t axis;
  Dim run;
};

/// Brings the slices of `rows` rows of an operand into shared memory.
class Loader {
public:
  /// Chunks that wait in registers, and their places in shared memory.
  using Pending = SmallVector<std::pair<Value, Pointer>>;

  /// The slices are like `layout`, and have `count` rows.
  Loader(const Kernel &kernel, const Thread &self, int64_t threads,
         Operand given, int64_t count, Slice layout);

  /// Starts this thread's loads of the slice from step `first` on. Unless it
  /// is `wanted`, they read nothing.
  Pending fetch(Slice to, Index first, Index wanted = 1) const;
  void put(const Pending &pending) const;

private:
  struct Row : Operand::Place {
    Pointer start;
  };
  /// Of the element at a row and a step.
  Index exists(const Row &row, const Operand::Place &step) const;
  Value load(const Row &row, const Operand::Place &step) const;

  const Kernel &kernel;
  Emitter &e;
  Operand operand;
  /// Null if the elements are decoded or computed.
  const Access *memory = nullptr;
  Type element;
  /// The elements that one instruction loads.
  int64_t chunkLength, width;
  bool isAsynchronous;
  /// How many threads lie down the rows and along them, and where this one is.
  int64_t down, along;
  Index firstRow, firstChunk, isNeeded;
  SmallVector<Row> rows;
};

/// `cp.async` loads in groups, where the GPU has it.
void commitLoads(Emitter &e, const Gpu &gpu);
void awaitLoads(Emitter &e, const Gpu &gpu, int64_t groupsLeft);

} // namespace fusec::codegen
