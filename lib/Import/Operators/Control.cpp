// Loop and Scan, and the table that also holds If.
#include "Branch.h"
#include "Draft.h"
#include "Loops.h"
#include "Parts.h"
#include "Subgraphs.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace fusec::importer {
namespace {

/// The node's outputs: the carried values, then the scan outputs.
void checkOutputs(Node &n, const Subgraph &body, size_t skipped,
                  size_t carried) {
  if (body.outputs.size() < skipped + std::max(carried, n.outputCount()))
    fail("its body has {} outputs, but must have {}", body.outputs.size(),
         skipped + std::max(carried, n.outputCount()));
}

/// Splits what a body gives, and leaves out the scan outputs that go unread.
Iteration splitOutputs(Node &n, ArrayRef<Value> outputs, size_t carried) {
  Iteration iteration{SmallVector<Value>(outputs.take_front(carried))};
  for (size_t index : llvm::seq(carried, outputs.size()))
    if (n.isRead(index))
      iteration.stacked.push_back(outputs[index]);
  return iteration;
}

/// The reverse, for the node's own outputs.
Results joinOutputs(Node &n, const Iteration &last) {
  Results results(ArrayRef(last.carried));
  const Value *next = last.stacked.begin();
  while (results.size() < n.outputCount())
    results.push_back(n.isRead(results.size()) ? *next++
                                               : n.scalar(0, n.getI1Type()));
  return results;
}

/// The trip count, if it is known before a run and is a real one: exporters
/// write a `while` loop with the largest that there is.
std::optional<Dim> tripCountOf(Node &n, Value trips) {
  std::optional<Dim> known = trips ? knownBeforeRun(n, trips) : std::nullopt;
  return known && provablyAtMost(INT32_MAX, *known) ? std::nullopt : known;
}

/// Whether all that `body` does with its input `from` is to append to it, and
/// to give that as its output `to`.
bool onlyAppends(const Subgraph &body, Slot from, Slot to) {
  auto readersOf = [&](Slot slot) {
    SmallVector<const Call *> readers(llvm::count(body.outputs, slot), nullptr);
    for (const Call &call : body.calls)
      readers.append(llvm::count(call.inputs, slot) +
                         llvm::count(call.captures, slot),
                     &call);
    return readers;
  };
  SmallVector<const Call *> readers = readersOf(from);
  // Since the value keeps its type, one Cast does nothing.
  if (readers.size() == 1 && readers[0] && readers[0]->type == "Cast")
    readers = readersOf(from = readers[0]->outputs[0]);
  const Call *call = readers.size() == 1 ? readers[0] : nullptr;
  return call && (call->type == "Concat" || call->type == "SequenceInsert") &&
         call->inputs[0] == from && call->outputs[0] == to &&
         readersOf(to).size() == 1;
}

/// A loop that fails the run, instead of ending, if it reaches its limit.
Iteration buildCappedLoop(Node &n, Loop loop, LoopBody body) {
  Value yes = n.scalar(1, n.getI1Type());
  loop.initial.push_back(loop.starts ? loop.starts : yes);
  Iteration last = buildLoop(n, loop, [&](Dim step, ArrayRef<Value> carried) {
    Iteration next = body(step, carried.drop_back());
    next.carried.push_back(next.goesOn);
    return next;
  });
  Dim goesOn = toExtent(n, last.carried.pop_back_val(), "condition", 1);
  GuardOp::create(n, ArrayRef(-goesOn),
                  phrase("{}: it has not ended after {} iterations; compile "
                         "with a greater --max-iterations",
                         n.call.label(), loop.limit));
  return last;
}

Results loop(Node &n) {
  SmallVector<Value> initial(
      n.inputs().drop_front(std::min<size_t>(2, n.inputs().size())));
  if (llvm::is_contained(initial, Value()))
    fail("an initial value is missing");
  size_t carried = initial.size();
  const Subgraph &body = subgraphOf(n, "body", 2 + carried);
  checkOutputs(n, body, 1, carried);
  Value trips =
      n["M"] ? n.convert(scalarInput(n, "M"), n.getI64Type()) : Value();
  Value starts = n["cond"] ? scalarInput(n, "cond") : Value();
  // With only a trip count, the standard has the body's condition ignored.
  bool obeysBody = starts || !trips;
  std::optional<int64_t> cap = n.state.maxIterations;
  std::optional<Dim> count = tripCountOf(n, trips);

  auto andWithinTrips = [&](Value flag, Dim step) {
    if (!trips || count)
      return flag;
    Value within =
        n.apply({trips}, [&](Scalar m) { return n.extent(step) < m; });
    return flag ? n.apply({flag, within}, std::bit_and()) : within;
  };
  auto iterate = [&](Dim step, ArrayRef<Value> values) {
    SmallVector<Value> inputs{toScalar(n, step), n.scalar(1, n.getI1Type())};
    for (auto [input, rank] : llvm::zip(inputs, body.inputRanks))
      if (rank == 1)
        input = n.raiseRank(input, 1);
    llvm::append_range(inputs, values);
    // Shape arithmetic then carries the iteration's number along.
    knownValue(n, inputs[0]);
    SmallVector<Value> outputs = importGraph(n, body, inputs);
    Value flag = outputs[0];
    if (!elementOf(flag).isInteger(1) || product(shapeOf(flag)) != 1)
      fail("its body's first output is {} {}, but must be one bool",
           elementOf(flag), flag);
    Iteration next = splitOutputs(n, ArrayRef(outputs).drop_front(), carried);
    next.goesOn =
        andWithinTrips(obeysBody ? n.reshape(flag, {}) : Value(), step + 1);
    return next;
  };
  Loop plan{count.value_or(cap.value_or(Endless)), andWithinTrips(starts, 0),
            initial};
  for (size_t index : llvm::seq(carried))
    if (onlyAppends(body, body.inputs[2 + index], body.outputs[1 + index]))
      plan.appended.push_back(index);
  return joinOutputs(n, !count && cap ? buildCappedLoop(n, plan, iterate)
                                      : buildLoop(n, plan, iterate));
}

/// The first axis's extent, which all of `sequences` must share.
Dim commonLength(Node &n, ArrayRef<Value> sequences) {
  for (Value sequence : sequences) {
    if (rankOf(sequence) == 0)
      fail("a scalar can't be scanned");
    n.requireEqual(shapeOf(sequence)[0], shapeOf(sequences[0])[0],
                   "{} and {} differ in the length of their first axis",
                   sequences[0], sequence);
  }
  return shapeOf(sequences[0])[0];
}

/// The attribute `name`, with a value for each of `count` tensors.
Integers oneEach(Node &n, StringRef name, size_t count) {
  Integers values = n.has(name) ? n.integers(name) : Integers(count);
  if (values.size() != count)
    fail("{} {} must have {} values", name, values, count);
  return values;
}

/// What Scan's versions share: `inputs` are the states, then the sequences.
struct ScanSignature {
  ScanSignature(Node &n, ArrayRef<Value> inputs)
      : body(subgraphOf(n, "body", inputs.size())) {
    int64_t count = n.integer("num_scan_inputs");
    if (count < 1 || count > std::ssize(inputs))
      fail("num_scan_inputs is {}, but must be from 1 to {}", count,
           inputs.size());
    sequences = count;
    states = inputs.size() - sequences;
    checkOutputs(n, body, 0, states);
  }

  const Subgraph &body;
  size_t states, sequences;
};

Results scan(Node &n) {
  auto [body, states, count] = ScanSignature(n, n.inputs());
  SmallVector<Value> sequences;
  for (auto [input, axis, backwards] : llvm::zip(
           n.inputs().drop_front(states), oneEach(n, "scan_input_axes", count),
           oneEach(n, "scan_input_directions", count))) {
    Value sequence = n.transpose(input, frontFirst(axis, rankOf(input)));
    sequences.push_back(backwards ? reversedAlong(n, sequence, 0) : sequence);
  }
  Loop plan{.limit = commonLength(n, sequences),
            .initial = SmallVector<Value>(n.inputs().take_front(states))};
  Results results = joinOutputs(
      n, buildLoop(n, plan, [&](Dim step, ArrayRef<Value> carried) {
        SmallVector<Value> inputs(carried);
        for (Value sequence : sequences)
          inputs.push_back(itemAlong(n, sequence, 0, step));
        return splitOutputs(n, importGraph(n, body, inputs), states);
      }));

  size_t stacks = body.outputs.size() - states;
  for (auto [index, axis, backwards] :
       llvm::zip(llvm::seq(states, results.size()),
                 oneEach(n, "scan_output_axes", stacks),
                 oneEach(n, "scan_output_directions", stacks)))
    if (Value &stack = results[index]; n.isRead(index))
      stack =
          n.transpose(backwards ? reversedAlong(n, stack, 0) : stack,
                      invertPermutationVector(frontFirst(axis, rankOf(stack))));
  return results;
}

/// Opset 8 scans each item of a batch by itself, up to its own length.
Results scanBatch(Node &n) {
  ArrayRef<Value> inputs = n.inputs().drop_front();
  auto [body, states, count] = ScanSignature(n, inputs);
  Integers directions = oneEach(n, "directions", count);
  Dim batch = commonLength(n, inputs);
  Value lengths =
      n["sequence_lens"] ? n.shaped("sequence_lens", {batch}) : Value();

  auto scanItem = [&](Dim item, ArrayRef<Value>) {
    auto own = llvm::map_to_vector(
        inputs, [&](Value input) { return itemAlong(n, input, 0, item); });
    ArrayRef<Value> sequences = ArrayRef(own).drop_front(states);
    Dim longest = commonLength(n, sequences);
    Dim length =
        lengths ? toExtent(n, itemAlong(n, lengths, 0, item), "length", longest)
                : longest;
    n.requireAtMost(length, longest, "a sequence is longer than its tensor");
    Loop plan{.limit = length,
              .initial = SmallVector<Value>(ArrayRef(own).take_front(states))};
    Iteration last = buildLoop(n, plan, [&](Dim step, ArrayRef<Value> carried) {
      SmallVector<Value> values(carried);
      for (auto [sequence, backwards] : llvm::zip(sequences, directions))
        values.push_back(
            itemAlong(n, sequence, 0, backwards ? length - 1 - step : step));
      return splitOutputs(n, importGraph(n, body, values), states);
    });
    Iteration all{.stacked = last.carried};
    for (Value stack : last.stacked) {
      Shape shape = shapeOf(stack);
      shape[0] = longest;
      all.stacked.push_back(padTo(n, stack, shape));
    }
    return all;
  };
  SmallVector<Value> all = buildLoop(n, {.limit = batch}, scanItem).stacked;
  return joinOutputs(n, {SmallVector<Value>(ArrayRef(all).take_front(states)),
                         SmallVector<Value>(ArrayRef(all).drop_front(states))});
}

constexpr Operator Table[] = {
    {"If", "bool cond", importIf},
    {"Loop", "integer M?, bool cond?, mixed v_initial...?", loop},
    {"Scan", "integer sequence_lens?, mixed initial_state_and_scan_inputs...",
     scanBatch, 8},
    {"Scan", "mixed initial_state_and_scan_inputs...", scan, 9},
};

} // namespace

ArrayRef<Operator> controlOperators() { return Table; }

} // namespace fusec::importer
