// Convolutions, correlations and contractions as implicit matrix products.
//
// A thread block computes one tile. Slices of both operands travel through a
// ring of stages in shared memory, so that later ones load while the current
// one is multiplied, with one barrier for each slice.
#include "Matrices.h"
#include "Multiplier.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace fusec::codegen {
namespace {

/// The partial sums of part `split`, as a tensor of the kernel's domain.
Access partialSums(const Kernel &kernel, const Thread &self, Index split) {
  Value sums = kernel.anchor->getResult(0);
  Pointer first = self.scratch.as(elementOf(sums)) +
                  split * kernel.e.index(product(kernel.domain));
  return {kernel.e, Strided(sums, 0), first.address};
}

Grid emitSumOfSplits(BlockAttr block, const Kernel &kernel,
                     const Thread &self) {
  Emitter &e = kernel.e;
  Dim splits = block.getSplitCount();
  int64_t threads = block.getThreads() * block.getResident();
  Dim vectors = visitVector(
      kernel, kernel.domain, block.getLanes(),
      self.block * threads + self.thread, [&](const Position &at) {
        Values sum = e.loop(
            0, e.index(splits), 1, {e.zero(kernel.sumType(), at.lanes.width)},
            [&](Index split, const Values &sums) {
              return Values{
                  e.add(sums[0], partialSums(kernel, self, split).load(at))};
            });
        kernel.finish(at, sum[0]);
      });
  return {ceilDiv(vectors * min(splits - 1, 1), threads), threads};
}

/// Unrolled, a short loop has all its loads moved to the top, and spills them.
void keepRolled(scf::ForOp loop) {
  if (!loop)
    return;
  MLIRContext *context = loop.getContext();
  auto never = LLVM::LoopUnrollAttr::get(context, BoolAttr::get(context, true),
                                         {}, {}, {}, {}, {}, {});
  loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                       context, {}, {}, {}, never, {}, {}, {},
                                       {}, {}, {}, {}, {}, {}, {}, {}));
}

class ProductEmitter {
public:
  ProductEmitter(BlockAttr tile, const Kernel &kernel, const Thread &self,
                 const Gpu &gpu, const Multiplier &multiplier)
      : kernel(kernel), self(self), e(kernel.e),
        isAsynchronous(gpu.copiesAsynchronously()), tile(tile),
        matrices(kernel.matrices()),
        grid{tile.getSplitCount(), matrices.count(),
             ceilDiv(matrices.rows(), tile.getRows()),
             ceilDiv(matrices.columns, tile.getColumns())},
        place(delinearize(self.block, e.indices(grid))),
        indexer(kernel, matrices, place[1]), multiplier(multiplier),
        element(kernel.operand(0).element), threads(tile.getThreads()),
        chunkLength(Gpu::VectorBytes / byteWidth(element)),
        sliceLength(chunkLength * ChunksPerRow), stages(tile.getStages()),
        shared(allocateShared()) {}

  Grid emit() {
    Dim slices = ceilDiv(matrices.depth(), sliceLength);
    Index share = e.index(ceilDiv(slices, max(grid[0], 1)));
    Index first = place[0] * share;
    end = min(first + share, e.index(slices));

    for (int64_t stage : llvm::seq(stages - 1))
      put(fetch(first + stage, stage));
    Values sums(tile.getRows() * tile.getColumns() / threads,
                e.zero(kernel.sumType(), 1));
    sums =
        e.loop(0, end - first, 1, sums, [&](Index step, const Values &carried) {
          if (isAsynchronous)
            NVVM::CpAsyncWaitGroupOp::create(e, stages - 2);
          // Past it, this slice is complete and the previous one's stage is
          // free.
          NVVM::Barrier0Op::create(e);
          Index ahead = step + (stages - 1), slice = first + ahead;
          SmallVector<Pending> pending = fetch(slice, ahead % stages);
          auto [pixels, weights] = slicesAt(step % stages);
          Values updated = multiplier.multiply(pixels, weights, carried);
          put(pending);
          return updated;
        });
    keepRolled(sums[0].getDefiningOp<scf::ForOp>());
    if (isAsynchronous)
      NVVM::CpAsyncWaitGroupOp::create(e, 0);

    e.when(
        1 < e.index(grid[0]),
        [&] {
          Access partial = partialSums(kernel, self, place[0]);
          store(sums,
                [&](const Position &at, Value sum) { partial.store(sum, at); });
        },
        [&] {
          store(sums,
                [&](const Position &at, Value sum) { kernel.finish(at, sum); });
        });
    return {product(grid), threads, tile.getResident()};
  }

private:
  /// A chunk that waits in registers, and its place in shared memory.
  using Pending = std::pair<Value, Pointer>;

  Pointer allocateShared() {
    int64_t bytes =
        stages * (tile.getRows() + tile.getColumns()) * Gpu::SliceBytes;
    auto outside = ImplicitLocOpBuilder(e.getLoc(), e.function());
    auto array = LLVM::GlobalOp::create(
        outside, LLVM::LLVMArrayType::get(e.getI8Type(), bytes),
        /*isConstant=*/false, LLVM::Linkage::Internal,
        (e.function().getName() + "_slices").str(), Attribute(),
        /*alignment=*/128, SharedMemory);
    return e.pointer(LLVM::AddressOfOp::create(e, array), element);
  }

  std::pair<Slice, Slice> slicesAt(Index stage) const {
    Pointer first =
        shared + stage * ((tile.getRows() + tile.getColumns()) * sliceLength);
    return {{first}, {first + tile.getRows() * sliceLength}};
  }

  /// Starts this thread's loads of slice `number`, or of zeros past the end.
  SmallVector<Pending> fetch(Index number, Index stage) {
    SmallVector<Pending> pending;
    Index wanted = number < end, depth = number * sliceLength;
    auto fetchSlice = [&](Slice to, int64_t rows, bool asVectors, bool downRows,
                          function_ref<Element(Index, Index)> find) {
      for (int64_t done = 0; done < rows * ChunksPerRow; done += threads) {
        // Spare threads would only load the same chunks again.
        Index item = self.thread + done;
        Index isNeeded = done + threads <= rows * ChunksPerRow
                             ? 1
                             : item < rows * ChunksPerRow;
        Index row = downRows ? item % rows : item / ChunksPerRow;
        Index chunk = downRows ? item / rows : item % ChunksPerRow;
        e.when(isNeeded, [&] {
          Index k = depth + chunk * chunkLength;
          Pointer destination = to.chunk(row, chunk);
          Value held = fetchChunk(destination, asVectors, [&](int64_t lane) {
            Element found = find(row, k + lane);
            found.exists = found.exists & wanted;
            return found;
          });
          if (held && isNeeded.isConstant())
            pending.emplace_back(held, destination);
          else if (held)
            e.store(held, destination, chunkLength);
        });
      }
    };

    auto [pixels, weights] = slicesAt(stage);
    Index top = place[2] * tile.getRows(), left = place[3] * tile.getColumns();
    fetchSlice(pixels, tile.getRows(), indexer.pixelsAreVectors(chunkLength),
               indexer.pixelsArePlanar(),
               [&](Index row, Index k) { return indexer.pixel(top + row, k); });
    fetchSlice(weights, tile.getColumns(),
               indexer.weightsAreVectors(chunkLength),
               indexer.weightsArePlanar(), [&](Index row, Index k) {
                 return indexer.weight(left + multiplier.columnAt(row), k);
               });
    if (isAsynchronous)
      NVVM::CpAsyncCommitGroupOp::create(e);
    return pending;
  }

  /// Returns the chunk in registers, unless it is already on its way to `to`.
  Value fetchChunk(Pointer to, bool asVector,
                   function_ref<Element(int64_t)> find) {
    if (!asVector)
      return e.vectorOf(
          llvm::map_to_vector(llvm::seq(chunkLength), [&](int64_t lane) {
            Element from = find(lane);
            auto load = [&] {
              return from.inImage.empty()
                         ? e.load(from.address)
                         : kernel.operand(0).load({from.inImage, {}});
            };
            return e.choose(from.exists, load, e.zero(element, 1));
          }));
    // A chunk that does not exist becomes zeros, but still needs a real
    // address.
    Element from = find(0);
    Value exists = e.condition(from.exists),
          anywhere = kernel.operand(1).at({}).address;
    Value source =
        LLVM::SelectOp::create(e, exists, from.address.address, anywhere);
    if (!isAsynchronous) {
      Value chunk = e.load(
          e.pointer(source, element).alignedTo(Gpu::VectorBytes), chunkLength);
      return arith::SelectOp::create(e, exists, chunk,
                                     e.zero(element, chunkLength));
    }
    NVVM::CpAsyncOp::create(e, to.address, source, Gpu::VectorBytes,
                            NVVM::LoadCacheModifierKind::CG,
                            e.value(from.exists * Gpu::VectorBytes));
    return {};
  }

  void put(ArrayRef<Pending> pending) {
    for (auto [chunk, destination] : pending)
      e.store(chunk, destination, chunkLength);
  }

  void store(const Values &sums,
             function_ref<void(const Position &, Value)> write) {
    int64_t width = tile.getLanes();
    while (!isMultiple(matrices.columns, width))
      width /= 2;
    Lanes lanes = width;
    lanes.isAligned = true;
    Index top = place[2] * tile.getRows(), left = place[3] * tile.getColumns();
    multiplier.forEachRun(
        sums, [&](Index row, Index column, ArrayRef<Value> run) {
          row = top + row;
          column = left + column;
          auto [at, exists] = indexer.result(row, column);
          for (int64_t first = 0; first < int64_t(run.size()); first += width)
            e.when(exists & (column + first < e.index(matrices.columns)), [&] {
              Position position{at, lanes};
              position.coordinates.back() = at.back() + first;
              write(position, e.vectorOf(run.slice(first, width)));
            });
        });
  }

  const Kernel &kernel;
  const Thread &self;
  Emitter &e;
  bool isAsynchronous;
  BlockAttr tile;
  Matrices matrices;
  /// Splits, products, row tiles and column tiles, and this block's among them.
  Shape grid;
  Indices place;
  MatrixIndexer indexer;
  const Multiplier &multiplier;
  Type element;
  int64_t threads, chunkLength, sliceLength, stages;
  Pointer shared;
  /// One past this block's last slice.
  Index end;
};

} // namespace

void emitProduct(
    BlockAttr block, Launches &launches,
    function_ref<std::unique_ptr<Multiplier>(const Kernel &, Index)> make) {
  launches.add([&](const Kernel &kernel, const Thread &self) {
    return ProductEmitter(block, kernel, self, launches.gpu,
                          *make(kernel, self.thread))
        .emit();
  });
  Dim splits = block.getSplitCount();
  if (splits == 1)
    return;
  launches.add(std::bind_front(emitSumOfSplits, block));
  launches.scratchBytes = min(splits - 1, 1) * splits *
                          byteSize(launches.op.getAnchor()->getResult(0));
}

} // namespace fusec::codegen
