#include "Thread.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace fusec::codegen {

Values keepRolled(Values results) {
  if (auto loop = results[0].getDefiningOp<scf::ForOp>()) {
    MLIRContext *context = loop.getContext();
    auto never = LLVM::LoopUnrollAttr::get(
        context, BoolAttr::get(context, true), {}, {}, {}, {}, {}, {});
    loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                         context, {}, {}, {}, never, {}, {}, {},
                                         {}, {}, {}, {}, {}, {}, {}, {}));
  }
  return results;
}

Part::Part(Emitter &e, SplitAttr split, Dim blocks, Index block)
    : split(split), groups(blocks),
      count(split.mayCut() ? split.partsFor(blocks) : 1),
      group(block / e.index(count)), number(block % e.index(count)) {}

std::pair<Index, Index> Part::share(Emitter &e, Dim total) const {
  Index each = e.index(ceilDiv(total, count)), first = number * each;
  return {first, min(first + each, e.index(total))};
}

Thread::Thread(Emitter &e, const Gpu &gpu, Value scratch, Value counters,
               Value round)
    : gpu(gpu), block(e.index(NVVM::BlockIdXOp::create(e, e.getI32Type()))),
      thread(e.index(NVVM::ThreadIdXOp::create(e, e.getI32Type()))),
      round(e.index(round)), scratch(e.pointer(scratch, e.getI8Type())), e(e),
      counters(e.pointer(counters, e.getI32Type())) {}

Value Thread::assembly(StringRef text, StringRef constraints,
                       ValueRange operands, Type result) const {
  return LLVM::InlineAsmOp::create(e, result, operands, text, constraints,
                                   /*has_side_effects=*/true,
                                   /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None, nullptr, nullptr)
      .getRes();
}

Pointer Thread::shared(Type element, int64_t bytes) {
  constexpr StringLiteral Name = "shared_memory";
  sharedBytes = std::max(sharedBytes, bytes);
  auto module = e.function()->getParentOfType<ModuleOp>();
  auto memory = module.lookupSymbol<LLVM::GlobalOp>(Name);
  if (!memory) {
    ImplicitLocOpBuilder outside(e.getLoc(), &module.getBody()->front());
    memory = LLVM::GlobalOp::create(
        outside, LLVM::LLVMArrayType::get(e.getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, Name, Attribute(),
        /*alignment=*/Gpu::LineBytes, SharedMemory);
  }
  return e.pointer(LLVM::AddressOfOp::create(e, memory), element);
}

void Thread::barrier() const { NVVM::Barrier0Op::create(e); }

void Thread::awaitInputs() {
  if (std::exchange(hasAwaited, true) || !gpu.overlapsKernels())
    return;
  assembly("griddepcontrol.wait;");
  assembly("griddepcontrol.launch_dependents;");
}

void Thread::awaitInputsAtStart() {
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(&e.function().front());
  awaitInputs();
}

Value Thread::shuffle(Value scalar, int64_t distance) const {
  unsigned bits = scalar.getType().getIntOrFloatBitWidth();
  Type whole = e.getI64Type(), exact = e.getIntegerType(bits);
  Value own = e.createOrFold<arith::BitcastOp>(exact, scalar);
  if (bits < 64)
    own = arith::ExtUIOp::create(e, whole, own);
  Value other = e.zero(whole, 1);
  for (unsigned first = 0; first < bits; first += 32) {
    Value shift = e.constant(e.getI64IntegerAttr(first));
    Value word = arith::TruncIOp::create(e, e.getI32Type(),
                                         arith::ShRUIOp::create(e, own, shift));
    Values operands{e.value(-1), e.value(distance), e.value(Gpu::WarpSize - 1)};
    word =
        NVVM::ShflOp::create(e, e.getI32Type(), operands[0], word, operands[1],
                             operands[2], NVVM::ShflKind::bfly, nullptr);
    word = arith::ExtUIOp::create(e, whole, word);
    other =
        arith::OrIOp::create(e, other, arith::ShLIOp::create(e, word, shift));
  }
  if (bits < 64)
    other = arith::TruncIOp::create(e, exact, other);
  return e.createOrFold<arith::BitcastOp>(scalar.getType(), other);
}

Value Thread::exchange(Value value, int64_t distance, int64_t threads) {
  int64_t width = widthOf(value);
  if (distance < Gpu::WarpSize)
    return e.vectorOf(llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
      return shuffle(e.lane(value, lane), distance);
    }));
  Type element = getElementTypeOrSelf(value);
  Pointer lanes = shared(element, width * threads * byteWidth(element));
  barrier();
  e.store(value, lanes + thread, width, threads);
  barrier();
  return e.load(lanes + (thread ^ distance), width, threads);
}

/// The barriers extend the one thread's release and acquire to its block.
Index Thread::arrive(Index counter, Index count) {
  Pointer earlier = shared(e.getI32Type(), sizeof(int32_t));
  barrier();
  e.when(thread < 1, [&] {
    // The last to arrive wraps it around to zero.
    Values operands{(counters + counter).address, e.value(count - 1)};
    e.store(assembly("atom.acq_rel.gpu.global.inc.u32 $0, [$1], $2;",
                     "=r,l,r,~{memory}", operands, e.getI32Type()),
            earlier);
  });
  barrier();
  return count - 1 <= e.loadIndex(earlier);
}

/// The parts meet in a tree, so that no block reads more than a few others'
/// values at each level. Each node has a slot in the scratch, and a counter.
Values Thread::join(const Part &part, Holders holders, Values values,
                    const Values &start, Merge merge) {
  constexpr int64_t Children = 16, BytesInFlight = 256;
  if (part.count == 1)
    return values;
  auto sizeOf = [](Value value) {
    return widthOf(value) * byteWidth(getElementTypeOrSelf(value));
  };
  SmallVector<int64_t> offsets;
  int64_t bytes = 0, slotBytes = 0;
  for (Value value : values) {
    bytes += sizeOf(value);
    offsets.push_back(slotBytes);
    slotBytes += llvm::alignTo(sizeOf(value) * holders.count, Gpu::VectorBytes);
  }
  Dim slots = part.count + ceilDiv(part.count, Children / 2);
  int64_t most = part.count.isConstant()
                     ? part.count.constant()
                     : int64_t(std::min<double>(bounds(part.count).high,
                                                part.split.getFill()));
  joinBytes = min(min(part.count - 1, 1) * slots * part.groups,
                  part.split.getFill() * 3 / 2) *
              slotBytes;
  auto placeOf = [&](Index slot, size_t number) {
    int64_t size = sizeOf(values[number]);
    Pointer first = scratch + slot * slotBytes + offsets[number];
    return (first + holders.number * size)
        .as(getElementTypeOrSelf(values[number]))
        .alignedTo(std::min(size, Gpu::VectorBytes));
  };

  int64_t together =
      std::clamp<int64_t>(BytesInFlight / bytes, 1, std::min(most, Children));
  auto gather = [&](Index first, Index count) {
    auto addSome = [&](Index next, Values merged) {
      for (int64_t further : llvm::seq(together)) {
        Index slot = first + min(next + further, count - 1);
        Values loaded;
        for (auto [number, value] : llvm::enumerate(values))
          loaded.push_back(e.load(placeOf(slot, number), widthOf(value)));
        Value exists = e.condition(next + further < count);
        for (auto [old, now] : llvm::zip(merged, merge(merged, loaded)))
          old = arith::SelectOp::create(e, exists, now, old);
      }
      return merged;
    };
    return keepRolled(e.loop(0, count, together, start, addSome));
  };

  Index level = part.group * e.index(slots), nodes = e.index(part.count),
        own = part.number;
  for (; most > 1; most = llvm::divideCeilSigned(most, Children)) {
    Index first = own / Children * Children;
    Index siblings = min(nodes - first, Children);
    auto meet = [&] {
      e.when(holders.isOne, [&] {
        for (auto [number, value] : llvm::enumerate(values))
          e.store(value, placeOf(level + own, number), widthOf(value));
      });
      e.when(arrive(level + first, siblings) < 1, [&] { assembly("exit;"); });
      return e.choose(
          holders.isOne, [&] { return gather(level + first, siblings); },
          values);
    };
    values = e.choose(1 < nodes, meet, values);
    level = level + nodes;
    nodes = ceilDiv(nodes, Children);
    own = own / Children;
  }
  return values;
}

void Thread::raise(Pointer place, Index value) const {
  assembly("red.relaxed.gpu.global.max.s32 [$0], $1;", "l,r,~{memory}",
           {place.address, e.value(value)});
}

} // namespace fusec::codegen
