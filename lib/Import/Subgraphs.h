// Importing a list of nodes: the main graph's, a branch's or a loop body's.
#pragma once

#include "Node.h"

namespace fusec::importer {

/// Appends the calls' ops to `end`, and notes their results in `state.values`.
void importCalls(ArrayRef<Call> calls, ModelState &state, Block *end);

/// The node's attribute `name`, which must be a graph with that many inputs.
const Subgraph &subgraphOf(Node &n, StringRef name, size_t inputs);
/// Appends the graph's ops where the node builds, and returns its outputs.
SmallVector<Value> importGraph(Node &n, const Subgraph &graph,
                               ArrayRef<Value> inputs);

/// Shape arithmetic, merged views and unread outputs leave such ops behind.
void eraseUnused(Block &body);

} // namespace fusec::importer
