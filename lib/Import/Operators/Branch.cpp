// If.
#include "Branch.h"

#include "Draft.h"
#include "Parts.h"
#include "Subgraphs.h"

namespace fusec::importer {
namespace {

constexpr StringRef Names[] = {"then_branch", "else_branch"};

struct Branch {
  /// Drafts `graph`. Shapes that don't fit are an error only if it runs.
  Branch(Node &n, const Subgraph &graph) : draft(n) {
    try {
      for (auto [index, value] : llvm::enumerate(importGraph(n, graph, {})))
        if (n.isRead(index))
          outputs.push_back(value);
    } catch (const Failure &failure) {
      if (!failure.isMisfit)
        throw;
      misfit = failure;
    }
    draft.close();
  }

  Draft draft;
  /// Only those that the model reads.
  SmallVector<Value> outputs;
  std::optional<Failure> misfit;
};

/// Makes `branch` part of the model, which then refuses to take the other one.
SmallVector<Value> insistOn(Node &n, Value condition, bool wanted,
                            Branch &branch, StringRef reason) {
  branch.draft.restore([&] {
    Dim holds = toExtent(n, condition, "condition", 1);
    GuardOp::create(n, ArrayRef(wanted ? holds - 1 : -holds),
                    phrase("{}: {}", n.call.label(), reason));
  });
  return branch.outputs;
}

/// Where the branches disagree on an extent, each pads its result to a common
/// bound, and also gives the extent.
SmallVector<Value> chooseInRun(Node &n, Value condition,
                               ArrayRef<Branch *> branches) {
  struct Unsettled {
    size_t output, axis;
  };
  SmallVector<Unsettled> unsettled;
  SmallVector<Shape> rooms;
  for (auto [output, a, b] :
       llvm::enumerate(branches[0]->outputs, branches[1]->outputs)) {
    Shape &room = rooms.emplace_back(shapeOf(a));
    for (auto [axis, extent, other] : llvm::enumerate(room, shapeOf(b)))
      if (extent != other || branches[0]->draft.isLocal(extent)) {
        unsettled.push_back({output, axis});
        extent = max(branches[0]->draft.largest(extent),
                     branches[1]->draft.largest(other));
      }
    checkSize(room, elementOf(a));
  }

  SetVector<Value> captures;
  SmallVector<Type> types;
  for (Branch *branch : branches) {
    SmallVector<Value> results;
    branch->draft.append([&] {
      for (auto [value, room] : llvm::zip(branch->outputs, rooms))
        results.push_back(padTo(n, value, room));
      for (auto [output, axis] : unsettled)
        results.push_back(toScalar(n, shapeOf(branch->outputs[output])[axis]));
    });
    types = llvm::to_vector(ValueRange(results).getTypes());
    branch->draft.finish(results, captures);
  }
  ArrayRef<Value> inputs = captures.getArrayRef();
  FlatSymbolRefAttr onTrue = branches[0]->draft.outline("then", {}, inputs);
  FlatSymbolRefAttr onFalse = branches[1]->draft.outline("else", {}, inputs);
  SmallVector<Value> results =
      IfOp::create(n, types, condition, onTrue, onFalse, inputs, DimsAttr())
          .getOutputs();

  SmallVector<Shape> shapes = rooms;
  for (auto [where, extent] :
       llvm::zip(unsettled, llvm::drop_begin(results, rooms.size())))
    shapes[where.output][where.axis] =
        toExtent(n, extent, "extent", rooms[where.output][where.axis]);
  results.truncate(shapes.size());
  for (auto [result, shape] : llvm::zip(results, shapes))
    result = cropTo(n, result, shape);
  return results;
}

SmallVector<Value> merge(Node &n, Value condition, Branch &yes, Branch &no) {
  if (yes.misfit && no.misfit)
    throw Failure(*yes.misfit);
  if (yes.misfit || no.misfit) {
    StringRef message = (yes.misfit ? yes : no).misfit->what();
    return insistOn(n, condition, !yes.misfit, yes.misfit ? no : yes,
                    message.split('\n').first);
  }
  for (auto [a, b] : llvm::zip(yes.outputs, no.outputs)) {
    if (elementOf(a) != elementOf(b))
      fail("an output is {} in one branch, but {} in the other", elementOf(a),
           elementOf(b));
    if (rankOf(a) == rankOf(b))
      continue;
    std::string ranks =
        phrase("an output is {} in one branch, but {} in the other", a, b);
    std::optional<Dim> known = knownValue(n, condition);
    if (!known || yes.draft.varies(*known))
      fail("{}\n  note: a tensor's number of axes must be known at compile time"
           "\n  help: if an input decides the condition, bind it with --const",
           ranks);
    // Exporters write `squeeze` so, with the case that they traced first.
    n.warn("{}, so only then_branch is compiled\n  help: for sizes that take "
           "the other, pass --shape",
           ranks);
    return insistOn(n, condition, true, yes,
                    ranks + ", so only the first is compiled; for these "
                            "sizes, compile with --shape");
  }
  return chooseInRun(n, condition, {&yes, &no});
}

} // namespace

Results importIf(Node &n) {
  Value condition = scalarInput(n, "cond");
  SmallVector<const Subgraph *> graphs;
  for (StringRef name : Names) {
    graphs.push_back(&subgraphOf(n, name, 0));
    if (graphs.back()->outputs.size() != n.outputCount())
      fail("its {} has {} outputs, but the node has {}", name,
           graphs.back()->outputs.size(), n.outputCount());
  }
  if (std::optional<Dim> known = knownValue(n, condition);
      known && known->isConstant())
    return Results(ArrayRef(importGraph(n, *graphs[*known == 0], {})));

  Branch yes(n, *graphs[0]), no(n, *graphs[1]);
  SmallVector<Value> merged = merge(n, condition, yes, no);
  Results results;
  const Value *next = merged.begin();
  for (size_t index : llvm::seq(n.outputCount()))
    results.push_back(n.isRead(index) ? *next++ : condition);
  return results;
}

} // namespace fusec::importer
