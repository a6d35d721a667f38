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

/// Where the branches disagree on an extent, the result has a new symbol.
SmallVector<Value> chooseInRun(Node &n, Value condition,
                               ArrayRef<Branch *> branches) {
  SmallVector<std::pair<Shape, Dim>> unsettled;
  auto symbolFor = [&](const Shape &values) {
    for (const auto &[known, symbol] : unsettled)
      if (known == values)
        return symbol;
    auto larger = [&](auto boundOf) {
      std::optional<Dim> a = (branches[0]->draft.*boundOf)(values[0]),
                         b = (branches[1]->draft.*boundOf)(values[1]);
      return a && b ? std::optional(max(*a, *b)) : std::nullopt;
    };
    Dim symbol = declareSize(n, "extent", larger(&Draft::largest),
                             larger(&Draft::allowed));
    return unsettled.emplace_back(values, symbol).second;
  };
  SmallVector<Type> types;
  for (auto [a, b] : llvm::zip(branches[0]->outputs, branches[1]->outputs)) {
    Shape shape = shapeOf(a);
    for (auto [extent, other] : llvm::zip(shape, shapeOf(b)))
      if (extent != other || branches[0]->draft.isLocal(extent))
        extent = symbolFor({extent, other});
    types.push_back(tensorType(shape, elementOf(a)));
  }

  SetVector<Value> captures;
  for (auto [which, branch] : llvm::enumerate(branches)) {
    branch->draft.append([&, which = which] {
      for (const auto &[values, symbol] : unsettled)
        guardRange(n, symbol, values[which], /*isFinal=*/true);
    });
    branch->draft.finish(branch->outputs, captures);
  }
  NamedAttrList sets;
  for (const auto &[values, symbol] : unsettled)
    sets.set(*symbol.symbolName(), DimsAttr::get(n.getContext(), values));
  ArrayRef<Value> inputs = captures.getArrayRef();
  FlatSymbolRefAttr onTrue = branches[0]->draft.outline("then", {}, inputs);
  FlatSymbolRefAttr onFalse = branches[1]->draft.outline("else", {}, inputs);
  return IfOp::create(n, types, condition, onTrue, onFalse, inputs,
                      sets.empty() ? nullptr
                                   : sets.getDictionary(n.getContext()),
                      DimsAttr())
      .getOutputs();
}

/// For a `problem` that goes away once the condition is constant.
[[noreturn]] void failUndecided(Node &n, Value condition, StringRef problem) {
  if (std::optional<StringRef> input = n.settingBehind(condition))
    failUnbound(problem, *input);
  if (std::optional<Dim> known = knownValue(n, condition))
    failUnfixed(n, *known, problem);
  fail("{}", problem);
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
    std::optional<Dim> known = knownBeforeRun(n, condition);
    if (!known || yes.draft.varies(*known))
      failUndecided(n, condition,
                    ranks + "\n  note: a tensor's number of axes must be known "
                            "at compile time");
    // Exporters write `squeeze` so, with the case that they traced first.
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
