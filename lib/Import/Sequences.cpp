#include "Sequences.h"

#include "Extents.h"
#include "ModelFile.h"

#include "llvm/ADT/EquivalenceClasses.h"

namespace fusec::importer {
namespace {

bool readsSequence(const Call &call) {
  return llvm::is_contained<StringRef>({"ConcatFromSequence", "SequenceAt",
                                        "SequenceErase", "SequenceInsert",
                                        "SequenceLength"},
                                       call.type);
}

bool givesSequence(const Call &call) {
  return llvm::is_contained<StringRef>({"SequenceConstruct", "SequenceEmpty",
                                        "SequenceErase", "SequenceInsert",
                                        "SplitToSequence"},
                                       call.type);
}

Slot slotAt(ArrayRef<Slot> slots, size_t index) {
  return index < slots.size() ? slots[index] : Omitted;
}

/// A ConcatFromSequence's attributes.
std::pair<int64_t, int64_t> axesOf(const Call &join) {
  std::map<StringRef, int64_t> values;
  for (auto [name, value] : join.attributes)
    values[name] = value->i();
  return {values["axis"], values["new_axis"]};
}

/// Finds *families*: the slots that hold one sequence as it changes.
class Tracer {
public:
  void run(Program &program) {
    trace(program.calls);
    for (auto [index, slot] : llvm::enumerate(program.outputs))
      if (isSequence(slot))
        fail("output {} is a sequence, which is not supported\n"
             "  help: join it with ConcatFromSequence",
             index);

    DenseMap<Slot, const Call *> joins;
    for (Slot slot : passed)
      joins[families.getLeaderValue(slot)] = nullptr;
    for (auto [call, slot] : users)
      if (auto join = joins.find(families.getLeaderValue(slot));
          join != joins.end())
        about(call->label(), [&] { checkPassed(*call, join->second); });
    for (auto [call, slot] : users)
      call->join = joins.lookup(families.getLeaderValue(slot));
  }

private:
  bool isSequence(Slot slot) const { return families.contains(slot); }

  static void checkPassed(const Call &call, const Call *&join) {
    if (call.type == "ConcatFromSequence") {
      if (join && axesOf(*join) != axesOf(call))
        fail("its sequence passes through a Loop or an If, so it can be joined "
             "along only one axis");
      join = &call;
    } else if (call.type == "SequenceInsert"
                   ? slotAt(call.inputs, 2) != Omitted
                   : !llvm::is_contained<StringRef>(
                         {"Identity", "SequenceConstruct", "SequenceEmpty"},
                         call.type)) {
      fail("its sequence passes through a Loop or an If, which is supported "
           "only for appending tensors that ConcatFromSequence then joins");
    }
  }

  /// For slots that control flow connects.
  void pass(Slot from, Slot to) {
    if (isSequence(from) && to != Omitted)
      passed.push_back(*families.unionSets(from, to));
  }

  void trace(std::vector<Call> &calls) {
    for (Call &call : calls)
      about(call.label(), [&] {
        if (call.type == "Loop" && call.subgraphs.size() == 1)
          traceLoop(call, call.subgraphs[0]);
        else if (call.type == "If" && call.subgraphs.size() == 2)
          traceIf(call);
        else
          traceOther(call);
      });
  }

  void requireTensors(ArrayRef<Slot> slots, StringRef what) const {
    if (llvm::any_of(slots, [&](Slot slot) { return isSequence(slot); }))
      fail("it has a sequence for {} that must be a tensor", what);
  }

  void requireAlike(Slot a, Slot b) const {
    if (isSequence(a) != isSequence(b))
      fail("one value is both a sequence and a tensor");
  }

  void traceLoop(Call &call, Subgraph &body) {
    requireTensors(ArrayRef(call.inputs).take_front(2), "an input");
    for (size_t index = 2; index < call.inputs.size(); ++index)
      pass(call.inputs[index], slotAt(body.inputs, index));
    trace(body.calls);
    // The body's inputs have the iteration's number before them.
    for (auto [index, slot] : llvm::enumerate(body.outputs)) {
      Slot initial = slotAt(call.inputs, index + 1);
      requireAlike(slot, initial);
      pass(initial, slot);
      pass(initial, slotAt(call.outputs, index - 1));
    }
  }

  void traceIf(Call &call) {
    requireTensors(call.inputs, "an input");
    for (Subgraph &branch : call.subgraphs)
      trace(branch.calls);
    for (auto [a, b, result] :
         llvm::zip(call.subgraphs[0].outputs, call.subgraphs[1].outputs,
                   call.outputs)) {
      requireAlike(a, b);
      pass(a, b);
      pass(a, result);
    }
  }

  void traceOther(Call &call) {
    for (Subgraph &graph : call.subgraphs) {
      trace(graph.calls);
      requireTensors(graph.outputs, "an output");
    }
    Slot input = slotAt(call.inputs, 0), output = slotAt(call.outputs, 0);
    bool copies = call.type == "Identity" && isSequence(input);
    bool reads = copies || readsSequence(call);
    bool gives = (copies || givesSequence(call)) && output != Omitted;
    if (reads && !isSequence(input))
      fail("its first input must be a sequence that the model builds\n"
           "  note: sequences are not supported as the model's inputs");
    requireTensors(ArrayRef(call.inputs).drop_front(reads), "an input");
    if (gives)
      families.unionSets(output, reads ? input : output);
    if (reads || gives)
      users.emplace_back(&call, reads ? input : output);
  }

  llvm::EquivalenceClasses<Slot> families;
  /// Members of the families that pass through control flow.
  std::vector<Slot> passed;
  /// The calls that read or give a sequence, and its slot.
  std::vector<std::pair<Call *, Slot>> users;
};

} // namespace

void Sequences::leave(Node &n, DictionaryAttr outer) {
  auto isLocal = [&](StringRef name) {
    return !outer.contains(name) && !n.state.earlySymbols.contains(name.str());
  };
  for (Row &row : llvm::make_second_range(rows))
    for (Dim extent : row.extents)
      row.varies |= mentions(extent, isLocal);
}

void traceSequences(Program &program) { Tracer().run(program); }

} // namespace fusec::importer
