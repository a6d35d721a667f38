// Rewrites a loop into those whose shapes LoopBuilder can express.
#include "Loops.h"

#include "LoopBuilder.h"
#include "Operators/Parts.h"

#include "llvm/Support/SaveAndRestore.h"

namespace fusec::importer {
namespace {

/// The first iteration, as part of the code around the loop.
Iteration firstIteration(Node &n, const Loop &loop, LoopBody body) {
  Iteration first = body(0, loop.initial);
  for (Value &slice : first.stacked)
    slice = n.raiseRank(slice, rankOf(slice) + 1);
  return first;
}

Iteration buildAny(Node &n, const Loop &loop, LoopBody body, bool mayPeel);

/// Runs `build` on the loop that is left after the `first` iteration.
template <typename Build>
auto afterFirst(Node &n, const Loop &loop, LoopBody body,
                const Iteration &first, Build build) {
  Loop rest{loop.limit == Endless ? Endless : loop.limit - 1, first.goesOn,
            first.carried};
  return build(rest, [&](Dim step, ArrayRef<Value> carried) {
    Iteration next = body(step + 1, carried);
    for (auto [head, slice] : llvm::zip(first.stacked, next.stacked)) {
      constexpr StringRef Message = "a scan output is {} at first, but then {}";
      Shape shape = extentsOf(head, 1);
      if (std::ssize(shape) != rankOf(slice))
        fail(Message, shape, slice);
      for (auto [a, b] : llvm::zip(shape, shapeOf(slice)))
        n.requireEqual(a, b, Message, shape, slice);
      slice = n.reshape(slice, shape);
    }
    return next;
  });
}

/// As for a sum that starts as one zero. It builds nothing.
bool settlesAfterFirst(Node &n, const Loop &loop, LoopBody body) {
  Draft trial(n);
  return afterFirst(n, loop, body, firstIteration(n, loop, body),
                    [&](const Loop &rest, LoopBody later) {
                      LoopBuilder builder(n, rest, later);
                      return builder.findRaggedAxes().empty() &&
                             builder.settle();
                    });
}

Iteration peel(Node &n, const Loop &loop, LoopBody body) {
  Dim runs = loop.starts ? toExtent(n, loop.starts, "condition", 1) : 1;
  for (Dim count : {runs, loop.limit})
    n.requireAtMost(1, count,
                    "its values have their shapes only after an iteration, so "
                    "it needs an iteration");
  Iteration first = firstIteration(n, loop, body);
  Iteration last =
      afterFirst(n, loop, body, first, [&](const Loop &rest, LoopBody later) {
        return buildAny(n, rest, later, /*mayPeel=*/false);
      });
  for (auto [head, stack] : llvm::zip(first.stacked, last.stacked))
    stack = n.concat({head, stack}, 0);
  return last;
}

/// For stacks whose length has no bound. An inner loop fills a chunk as long as
/// all those before it, so joining them takes linear time.
Iteration buildInChunks(Node &n, Loop loop, LoopBody body,
                        ArrayRef<Type> slices) {
  constexpr int64_t FirstChunk = 16;
  size_t count = loop.initial.size();
  for (Type slice : slices)
    loop.initial.push_back(filled(n, join({Dim(0), shapeOf(slice)}), 0,
                                  cast<ShapedType>(slice).getElementType()));
  auto fillChunk = [&](Dim, ArrayRef<Value> carried) {
    Dim done = shapeOf(carried.back())[0];
    Loop chunk{.limit = done + FirstChunk,
               .initial = SmallVector<Value>(carried.take_front(count))};
    chunk.initial.push_back(orTrue(n, {}));
    auto iterate = [&](Dim step, ArrayRef<Value> values) {
      Iteration next = body(done + step, values.drop_back());
      next.carried.push_back(orTrue(n, next.goesOn));
      return next;
    };
    Iteration next = buildAny(n, chunk, iterate, /*mayPeel=*/false);
    next.goesOn = next.carried.pop_back_val();
    for (auto [all, more] :
         llvm::zip(carried.drop_front(count), std::exchange(next.stacked, {})))
      next.carried.push_back(n.concat({all, more}, 0));
    return next;
  };
  Iteration last = buildAny(n, loop, fillChunk, /*mayPeel=*/false);
  last.stacked.assign(last.carried.begin() + count, last.carried.end());
  last.carried.truncate(count);
  return last;
}

/// For a carried value to which each iteration appends a piece along `axis`.
/// The pieces are stacked instead, so that none is copied again in every
/// iteration.
Iteration buildWithPieces(Node &n, Loop loop, LoopBody body, bool mayPeel,
                          size_t index, int64_t axis) {
  Value first = loop.initial[index];
  Shape shape = shapeOf(first);
  shape[axis] = 0;
  Value none = filled(n, shape, 0, elementOf(first));
  // Its place is kept, so that the others keep their numbers.
  loop.initial[index] = n.scalar(0, n.getI1Type());
  llvm::erase(loop.appended, index);
  auto iterate = [&](Dim step, ArrayRef<Value> carried) {
    SmallVector<Value> values(carried);
    values[index] = none;
    Iteration next = body(step, values);
    next.stacked.push_back(std::exchange(next.carried[index], carried[index]));
    return next;
  };
  Iteration last = buildAny(n, loop, iterate, mayPeel);
  Value pieces = last.stacked.pop_back_val();
  auto order = llvm::to_vector(llvm::seq(rankOf(pieces)));
  std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
  shape[axis] = shapeOf(pieces)[0] * shapeOf(pieces)[axis + 1];
  pieces = n.reshape(n.transpose(pieces, order), shape);
  last.carried[index] =
      shapeOf(first)[axis] == 0 ? pieces : n.concat({first, pieces}, axis);
  return last;
}

Iteration buildAny(Node &n, const Loop &loop, LoopBody body, bool mayPeel) {
  // A streaming model takes one step, which then fuses with its neighbours.
  if (loop.limit == 1 && isTrue(n, loop.starts))
    return firstIteration(n, loop, body);
  // One ragged axis may make another so.
  for (RaggedAxes ragged;;) {
    std::optional<LoopBuilder> builder(std::in_place, n, loop, body, ragged);
    bool needsFirst = builder->needsFirstIteration();
    if (RaggedAxes more = builder->findRaggedAxes();
        !needsFirst && !more.empty()) {
      ragged.append(more);
      continue;
    }
    // Pieces have one shape, unless another value changes, on which they
    // depend.
    RaggedAxes changing = builder->findChangingAxes();
    auto isAppended = [&](const RaggedAxis &each) {
      return llvm::is_contained(loop.appended, each.index);
    };
    if (!needsFirst && !changing.empty() &&
        llvm::all_of(changing, isAppended)) {
      builder.reset();
      return buildWithPieces(n, loop, body, mayPeel, changing[0].index,
                             changing[0].axis);
    }
    if (!needsFirst && builder->settle()) {
      SmallVector<Type> slices = builder->sliceTypes();
      if (loop.limit != Endless || slices.empty())
        return builder->build();
      builder.reset();
      return buildInChunks(n, loop, body, slices);
    }
    builder.reset();
    if (mayPeel && (needsFirst || settlesAfterFirst(n, loop, body)))
      return peel(n, loop, body);
    if (needsFirst || changing.empty())
      fail("a carried value still changes its number of axes after the first "
           "iteration");
    ragged.append(changing);
  }
}

} // namespace

Iteration buildLoop(Node &n, const Loop &loop, LoopBody body) {
  auto counted = [&](Dim step, ArrayRef<Value> carried) {
    Shape counters = n.state.counters;
    counters.push_back(step);
    llvm::SaveAndRestore inside(n.state.counters, counters);
    return body(step, carried);
  };
  return buildAny(n, loop, counted, /*mayPeel=*/true);
}

} // namespace fusec::importer
