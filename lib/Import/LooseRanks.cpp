#include "LooseRanks.h"

namespace fusec::importer {
namespace {

bool isBareSqueeze(const Call &call) {
  return call.type == "Squeeze" && call.attributes.empty() &&
         (call.inputs.size() == 1 || call.inputs[1] == Omitted);
}

/// Whether an extra axis of extent 1 in that input only adds one to the result.
bool passesOn(const Call &call, size_t input) {
  return call.type == "Gather" ? input == 1
                               : call.type == "Cast" || call.type == "Identity";
}

void findRanksThatMatter(ArrayRef<Call> calls, ArrayRef<Slot> outputs,
                         DenseSet<Slot> &matter) {
  matter.insert_range(outputs);
  for (const Call &call : llvm::reverse(calls)) {
    for (const Subgraph &graph : call.subgraphs)
      findRanksThatMatter(graph.calls, graph.outputs, matter);
    for (auto [index, slot] : llvm::enumerate(call.inputs))
      if (passesOn(call, index) ? matter.contains(call.outputs[0])
                                : index > 0 || call.type != "Reshape")
        matter.insert(slot);
  }
}

void findLoose(ArrayRef<Call> calls, const DenseSet<Slot> &matter,
               DenseSet<Slot> &loose) {
  for (const Call &call : calls) {
    for (const Subgraph &graph : call.subgraphs)
      findLoose(graph.calls, matter, loose);
    for (auto [index, slot] : llvm::enumerate(call.inputs))
      if (isBareSqueeze(call) ? !matter.contains(call.outputs[0])
                              : passesOn(call, index) && loose.contains(slot))
        loose.insert(call.outputs[0]);
  }
}

} // namespace

DenseSet<Slot> findLooseRanks(const Program &program) {
  DenseSet<Slot> matter, loose;
  findRanksThatMatter(program.calls, program.outputs, matter);
  findLoose(program.calls, matter, loose);
  return loose;
}

} // namespace fusec::importer
