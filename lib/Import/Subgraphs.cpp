#include "Subgraphs.h"

#include "Extents.h"

namespace fusec::importer {

void importCalls(ArrayRef<Call> calls, ModelState &state, Block *end) {
  for (const Call &call : calls)
    about(call.label(), [&] {
      SmallVector<Value> inputs;
      for (Slot slot : call.inputs)
        inputs.push_back(slot == Omitted ? Value() : state.values[slot]);
      Node node(call, inputs, state, end);
      DictionaryAttr outer = boundsAt(node);
      Results results = node.import();
      if (!call.subgraphs.empty())
        state.sequences.leave(node, outer);
      for (auto [index, slot] : llvm::enumerate(call.outputs)) {
        if (slot == Omitted || !state.isRead[slot])
          continue;
        if (index >= results.size())
          fail("only {} of its outputs can be used, and the model uses "
               "output {}",
               results.size(), index + 1);
        state.values[slot] = results[index];
      }
    });
}

const Subgraph &subgraphOf(Node &n, StringRef name, size_t inputs) {
  n.ignore({name});
  auto graph = std::ranges::find(n.call.subgraphs, name, &Subgraph::name);
  if (graph == n.call.subgraphs.end())
    fail("'{}' is missing, or is not a graph", name);
  if (graph->inputs.size() != inputs)
    fail("its {} has {} inputs, but must have {}", name, graph->inputs.size(),
         inputs);
  return *graph;
}

SmallVector<Value> importGraph(Node &n, const Subgraph &graph,
                               ArrayRef<Value> inputs) {
  n.state.importedNodes += graph.calls.size();
  if (n.state.importedNodes > MaxNodes)
    fail("the graph is too large: the limit is {} nodes", MaxNodes);
  std::vector<Value> &values = n.state.values;
  for (auto [slot, input] : llvm::zip_equal(graph.inputs, inputs))
    values[slot] = input;
  about(graph.name,
        [&] { importCalls(graph.calls, n.state, n.getInsertionBlock()); });
  return llvm::map_to_vector(graph.outputs,
                             [&](Slot slot) { return values[slot]; });
}

void eraseUnused(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isDead(&op))
      op.erase();
}

} // namespace fusec::importer
