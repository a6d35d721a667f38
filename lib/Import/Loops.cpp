#include "Loops.h"

#include "Draft.h"
#include "Operators/Parts.h"

#include "fusec/abi.h"

#include "llvm/Support/SaveAndRestore.h"

namespace fusec::importer {
namespace {

bool isTrue(Node &n, Value flag) {
  return !flag || knownValue(n, flag) == Dim(1);
}

Value orTrue(Node &n, Value flag) {
  return flag ? flag : n.scalar(1, n.getI1Type());
}

/// A guess, at a size that is neither small nor special.
bool seemsToGrow(Dim from, Dim to) {
  return (to - from).substitute([](StringRef) { return 1000; }).constant() > 0;
}

/// An axis of a carried value whose extent only a run reveals.
struct RaggedAxis {
  size_t index;
  int64_t axis;
  std::optional<Dim> bound;
};
using RaggedAxes = SmallVector<RaggedAxis>;

/// Each axis of a carried value keeps its extent, or grows steadily, so that a
/// formula of the counter gives it, or else is ragged, and has a symbol.
class LoopBuilder {
public:
  LoopBuilder(Node &n, const Loop &loop, LoopBody body, RaggedAxes ragged = {})
      : n(n), loop(loop), body(body), ragged(std::move(ragged)) {
    for (Value value : loop.initial)
      growth.emplace_back(rankOf(value), Dim(0));
    draftBody();
  }

  /// Those that neither steady growth nor a first iteration could settle.
  RaggedAxes findRaggedAxes() const {
    RaggedAxes found;
    forEachChange([&](size_t index, int64_t axis, Dim from, Dim to) {
      std::optional<Dim> bound;
      if (draft->isLocal(to)) {
        std::optional<Dim> more = draft->largest(to - from);
        if (more && (*more == 0 || loop.limit != Endless))
          bound = from + *more * loop.limit;
      } else if (from == 1 || (to - from).isConstant() ||
                 provablyAtMost(from, to)) {
        return;
      } else if (!seemsToGrow(from, to)) {
        bound = max(from, to);
      }
      found.push_back({index, axis, bound});
    });
    return found;
  }

  /// The others that change. Only before `settle`.
  RaggedAxes findChangingAxes() const {
    RaggedAxes found;
    forEachChange([&](size_t index, int64_t axis, Dim from, Dim to) {
      found.push_back(
          {index, axis,
           provablyAtMost(to, from) ? std::optional(from) : std::nullopt});
    });
    return found;
  }

  /// Whether only the first iteration can tell a rank, or a scan output's
  /// shape.
  bool needsFirstIteration() const {
    auto isLocal = [&](Dim extent) { return draft->isLocal(extent); };
    return !llvm::equal(loop.initial, iteration.carried, [](Value a, Value b) {
      return rankOf(a) == rankOf(b);
    }) || llvm::any_of(iteration.stacked, [&](Value slice) {
      return llvm::any_of(shapeOf(slice), isLocal);
    });
  }

  SmallVector<Type> sliceTypes() const {
    return llvm::to_vector(ValueRange(iteration.stacked).getTypes());
  }

  /// Allows for steady growth. Returns whether the shapes are then as expected.
  bool settle() {
    try {
      if (findGrowth())
        draftBody();
    } catch (const Failure &failure) {
      if (!failure.isMisfit)
        throw;
      return false;
    }
    bool changes = needsFirstIteration();
    forEachChange([&](auto...) { changes = true; }, step + 1);
    return !changes;
  }

  /// Only after `settle` has succeeded.
  Iteration build() {
    SmallVector<Value> inputs, results;
    NamedAttrList sets;
    for (auto [index, axis, bound] : ragged) {
      Dim symbol = starts[index][axis];
      Dim next = shapeOf(iteration.carried[index])[axis];
      if (bound)
        n.requireAtMost(next, *bound, "carried value {} grows ever faster",
                        index);
      guardRange(n, symbol, next, /*isFinal=*/false);
      sets.set(*symbol.symbolName(),
               DimsAttr::get(n.getContext(),
                             Shape{shapeOf(loop.initial[index])[axis], next}));
    }
    for (size_t index : llvm::seq(loop.initial.size()))
      results.push_back(padToRoom(index, nextValue(index)));
    for (Value slice : iteration.stacked)
      results.push_back(aligned(slice));

    bool conditional = !isTrue(n, loop.starts) || !isTrue(n, iteration.goesOn);
    bool counts = conditional && (grows || !iteration.stacked.empty());
    auto carryFirst = [&](Value next) {
      parameters.insert(parameters.begin(), draft->parameter(next.getType()));
      results.insert(results.begin(), next);
    };
    if (counts)
      carryFirst(toScalar(n, step + 1));
    if (conditional)
      carryFirst(orTrue(n, iteration.goesOn));
    auto slices = llvm::map_to_vector(iteration.stacked,
                                      [](Value x) { return shapeOf(x); });
    draft->close();

    declareRaggedAxes();
    for (auto [index, axis, bound] : ragged)
      guardRange(n, starts[index][axis], shapeOf(loop.initial[index])[axis],
                 /*isFinal=*/false);
    if (conditional)
      inputs.push_back(orTrue(n, loop.starts));
    if (counts)
      inputs.push_back(n.scalar(0, n.getI64Type()));
    for (auto [index, value] : llvm::enumerate(loop.initial))
      inputs.push_back(padToRoom(index, value));
    LoopOp op = emit(inputs, results, conditional);
    if (!sets.empty())
      op.setSetsAttr(sets.getDictionary(n.getContext()));
    for (auto [index, axis, bound] : ragged)
      guardRange(n, starts[index][axis], starts[index][axis], /*isFinal=*/true);
    ValueRange outputs = op.getOutputs();
    Dim steps =
        counts ? toExtent(n, outputs[1], "iterations", loop.limit) : loop.limit;
    return unpack(outputs.drop_front(conditional + counts), slices, steps);
  }

private:
  /// Of the carried value `index`. Its memory has the shape at the limit.
  Shape shapeAfter(size_t index, Dim steps) const {
    Shape shape = starts[index];
    for (auto [extent, more] : llvm::zip(shape, growth[index]))
      extent = extent + more * steps;
    return shape;
  }

  /// The same, but with the ragged extents that `value` has.
  Shape shapeAfter(size_t index, Dim steps, Value value) const {
    Shape shape = shapeAfter(index, steps);
    for (const RaggedAxis &each : ragged)
      if (each.index == index)
        shape[each.axis] = shapeOf(value)[each.axis];
    return shape;
  }

  Value padToRoom(size_t index, Value value) {
    return padTo(n, value, shapeAfter(index, loop.limit, value));
  }

  /// They get the same names in the body as after the loop.
  void declareRaggedAxes() {
    starts =
        llvm::map_to_vector(loop.initial, [](Value x) { return shapeOf(x); });
    for (auto [index, axis, bound] : ragged)
      starts[index][axis] = declareSize(n, "length", bound);
  }

  void draftBody() {
    draft.emplace(n);
    declareRaggedAxes();
    step = declareSymbol(n, "step",
                         loop.limit == Endless ? std::nullopt
                                               : std::optional(loop.limit - 1));
    parameters.clear();
    SmallVector<Value> carried;
    for (auto [index, value] : llvm::enumerate(loop.initial)) {
      parameters.push_back(draft->parameter(
          tensorType(shapeAfter(index, loop.limit), elementOf(value))));
      carried.push_back(cropTo(n, parameters.back(), shapeAfter(index, step)));
    }
    iteration = body(step, carried);
    for (auto [index, first, next] :
         llvm::enumerate(loop.initial, iteration.carried))
      if (elementOf(next) != elementOf(first))
        fail("carried value {} starts as {}, but the body makes it {}", index,
             elementOf(first), elementOf(next));
  }

  /// The axes that are not ragged, and that the draft leaves with another
  /// extent than `steps` iterations should.
  void
  forEachChange(function_ref<void(size_t, int64_t, Dim from, Dim to)> visit,
                Dim steps = 0) const {
    const Guards &known = n.guards();
    for (auto [index, first, next] :
         llvm::enumerate(loop.initial, iteration.carried))
      if (rankOf(first) == rankOf(next))
        for (auto [axis, start, own, from, to] :
             llvm::enumerate(starts[index], shapeOf(first),
                             shapeAfter(index, steps), shapeOf(next)))
          if (start == own &&
              !(known.atMost(from, to) && known.atMost(to, from)))
            visit(index, int64_t(axis), from, to);
  }

  /// Only a loop with a limit has room for that.
  bool findGrowth() {
    forEachChange([&](size_t index, int64_t axis, Dim from, Dim to) {
      if (loop.limit != Endless && provablyAtMost(from, to)) {
        growth[index][axis] = to - from;
        grows = true;
      }
    });
    return grows;
  }

  /// What the body gives for the carried value `index`, spelled as expected.
  Value nextValue(size_t index) {
    Value next = iteration.carried[index];
    Shape wanted = shapeAfter(index, step + 1, next);
    return shapeOf(next) == wanted ? next : n.reshape(next, wanted);
  }

  /// Kernels write straight into a stack, so each slice must start aligned.
  Value aligned(Value slice) {
    Dim count = product(shapeOf(slice));
    int64_t unit = FUSEC_DEVICE_ALIGNMENT / byteWidth(elementOf(slice));
    return isMultiple(count, unit)
               ? slice
               : padTo(n, n.reshape(slice, {count}), {roundUp(count, unit)});
  }

  LoopOp emit(SmallVector<Value> inputs, ValueRange results, bool conditional) {
    size_t carried = inputs.size();
    SmallVector<Type> types(results.getTypes());
    llvm::copy(ValueRange(parameters).getTypes(), types.begin());
    for (Type &stack : llvm::drop_begin(types, carried))
      stack = tensorType(join({loop.limit, shapeOf(stack)}),
                         cast<ShapedType>(stack).getElementType());
    for (Type type : types)
      checkSize(shapeOf(type), cast<ShapedType>(type).getElementType());
    SetVector<Value> captures;
    draft->finish(results, captures);
    FlatSymbolRefAttr callee =
        draft->outline("body", parameters, captures.getArrayRef());
    llvm::append_range(inputs, captures);
    return LoopOp::create(n, types, *step.symbolName(), loop.limit,
                          callee.getValue(), inputs, carried, conditional,
                          nullptr, DimsAttr());
  }

  /// Cuts the loop's results down to what `steps` iterations have written.
  Iteration unpack(ValueRange outputs, ArrayRef<Shape> slices, Dim steps) {
    Iteration last;
    for (size_t index : llvm::seq(loop.initial.size()))
      last.carried.push_back(
          cropTo(n, outputs[index], shapeAfter(index, steps)));
    for (auto [stack, slice] :
         llvm::zip(outputs.take_back(slices.size()), slices)) {
      Shape shape = join({steps, slice});
      last.stacked.push_back(
          shapeOf(stack) == join({loop.limit, slice})
              ? cropTo(n, stack, shape)
              : n.reshape(cropTo(n, stack, {steps, product(slice)}), shape));
    }
    return last;
  }

  Node &n;
  const Loop &loop;
  LoopBody body;
  RaggedAxes ragged;
  /// For each axis of each carried value: its first extent or its symbol, and
  /// what an iteration adds to that.
  SmallVector<Shape> starts, growth;
  bool grows = false;

  std::optional<Draft> draft;
  Dim step;
  SmallVector<Value> parameters;
  Iteration iteration;
};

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
    RaggedAxes changing = builder->findChangingAxes();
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
