#include "Slices.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace fusec::codegen {

Loader::Loader(const Kernel &kernel, const Thread &self, int64_t threads,
               Operand given, int64_t count, Slice layout)
    : kernel(kernel), e(kernel.e), operand(std::move(given)),
      element(layout.first.element), chunkLength(layout.chunkLength()),
      width(chunkLength) {
  bool isPlanar = false;
  if (kernel.reads.contains(operand.tensor)) {
    const Access &access = kernel.input(operand.tensor);
    memory = access.pixels ? nullptr : &access;
    width = access.widthAlong(operand.axis, operand.run, chunkLength);
    isPlanar = access.stride(operand.axis) != 1;
  }
  isAsynchronous = self.gpu.copiesAsynchronously() && memory &&
                   width == chunkLength && memory->stored == element;

  // Neighbouring threads load what is nearest in memory.
  down = std::min(count, isPlanar ? threads : threads / layout.chunks);
  along = std::min(layout.chunks, threads / down);
  isNeeded = down * along == threads ? 1 : self.thread < down * along;
  firstRow = isPlanar ? self.thread % down : self.thread / along;
  firstChunk = isPlanar ? self.thread / down : self.thread % along;
  for (int64_t further = 0; further < count; further += down) {
    Row &row = rows.emplace_back(Row{operand.row(firstRow + further)});
    if (!memory)
      continue;
    row.start = memory->at(row.at);
    // The test for the padding then stands for both.
    if (!operand.limits.empty()) {
      Index &tested = row.at[operand.limits[0].first];
      tested = select(std::exchange(row.exists, 1), tested, INT32_MIN / 2);
    }
  }
}

Index Loader::exists(const Row &row, const Operand::Place &step) const {
  Index all = row.exists & step.exists;
  for (auto [axis, extent] : operand.limits) {
    Values operands{e.value(row.at[axis] + step.at[axis]),
                    e.value(e.index(extent))};
    all = all & e.holds(arith::CmpIOp::create(e, arith::CmpIPredicate::ult,
                                              operands[0], operands[1]));
  }
  return all;
}

Value Loader::load(const Row &row, const Operand::Place &step) const {
  Index isThere = exists(row, step);
  Value zeros = e.zero(element, width);
  if (memory) {
    Pointer from = (row.start + memory->distance(step.at))
                       .alignedTo(width * byteWidth(memory->stored));
    return e.choose(
        isThere, [&] { return e.loadAs(element, from, width); }, zeros);
  }
  // Without a branch, so that the loads of all the chunks overlap.
  Position position{{}, width};
  position.lanes.isAligned = true;
  for (auto [ofRow, ofStep] : llvm::zip(row.at, step.at))
    position.coordinates.push_back(select(isThere, ofRow + ofStep, 0));
  IRMapping values;
  auto compute = [&]() -> Value {
    Value value = kernel.fetch(operand.tensor, position, values);
    return arith::SelectOp::create(e, e.condition(isThere),
                                   e.convert(value, element), zeros);
  };
  return e.choose(0 < e.index(product(shapeOf(operand.tensor))), compute,
                  zeros);
}

Loader::Pending Loader::fetch(Slice to, Index first, Index wanted) const {
  Pending pending;
  // What is computed costs too much to be thrown away.
  Index works = memory ? isNeeded : isNeeded & wanted;
  e.when(works, [&] {
    for (int64_t later = 0; later < to.chunks; later += along) {
      SmallVector<Operand::Place> steps;
      for (int64_t lane = 0; lane < chunkLength; lane += width) {
        steps.push_back(
            operand.step(first + (firstChunk + later) * chunkLength + lane));
        steps.back().exists = steps.back().exists & wanted;
      }
      for (auto [number, row] : llvm::enumerate(rows)) {
        Pointer place =
            to.chunk(firstRow, firstChunk, int64_t(number) * down, later);
        if (isAsynchronous) {
          // A copy of no bytes writes zeros, and may have any address.
          Pointer from = row.start + memory->distance(steps[0].at);
          Index bytes = select(exists(row, steps[0]), Gpu::VectorBytes, 0);
          NVVM::CpAsyncOp::create(
              e, place.address, from.address, Gpu::VectorBytes,
              NVVM::LoadCacheModifierKind::CG, e.value(bytes));
          continue;
        }
        Values lanes;
        for (const Operand::Place &step : steps) {
          Value piece = load(row, step);
          for (int64_t lane : llvm::seq(width))
            lanes.push_back(e.lane(piece, lane));
        }
        pending.emplace_back(e.vectorOf(lanes), place);
      }
    }
    // Values don't outlive a branch.
    if (!works.isConstant())
      put(std::exchange(pending, {}));
  });
  return pending;
}

void Loader::put(const Pending &pending) const {
  for (auto [chunk, place] : pending)
    e.store(chunk, place, chunkLength);
}

void commitLoads(Emitter &e, const Gpu &gpu) {
  if (gpu.copiesAsynchronously())
    NVVM::CpAsyncCommitGroupOp::create(e);
}

void awaitLoads(Emitter &e, const Gpu &gpu, int64_t groupsLeft) {
  if (gpu.copiesAsynchronously())
    NVVM::CpAsyncWaitGroupOp::create(e, groupsLeft);
}

} // namespace fusec::codegen
