#include "fusec/Graph/Blocks.h"

#include "fusec/Graph/Control.h"

namespace fusec {

/// On an op with late results, for each result: nothing, or its block and
/// perhaps the bytes to take.
constexpr StringLiteral BlocksAttrName = "fc.blocks";

Dim ownArenaOf(func::FuncOp function) {
  return function->getAttrOfType<DimsAttr>(ArenaAttrName).getValue()[0];
}

Dim stackedArenaOf(func::FuncOp function) {
  Dim deepest;
  for (Operation &op : function.front())
    for (func::FuncOp callee : calleesOf(&op))
      deepest = max(deepest, stackedArenaOf(callee));
  return ownArenaOf(function) + deepest;
}

std::optional<LateResult> lateResultOf(OpResult result) {
  auto entries = result.getOwner()->getAttrOfType<ArrayAttr>(BlocksAttrName);
  ArrayRef<Dim> entry;
  if (entries)
    entry = cast<DimsAttr>(entries[result.getResultNumber()]).getValue();
  if (entry.empty())
    return std::nullopt;
  return LateResult{entry[0].constant(),
                    entry.size() > 1 ? std::optional(entry[1]) : std::nullopt};
}

void setLateResults(Operation *op,
                    ArrayRef<std::optional<LateResult>> results) {
  SmallVector<Attribute> entries;
  bool hasAny = false;
  for (const std::optional<LateResult> &late : results) {
    Shape entry;
    if (late)
      entry.push_back(late->block);
    if (late && late->taken)
      entry.push_back(*late->taken);
    entries.push_back(DimsAttr::get(op->getContext(), entry));
    hasAny |= late.has_value();
  }
  if (hasAny)
    op->setAttr(BlocksAttrName, ArrayAttr::get(op->getContext(), entries));
}

BlockTable::BlockTable(func::FuncOp model, int64_t first) { add(model, first); }

void BlockTable::add(func::FuncOp function, int64_t first) {
  firsts[function] = first;
  int64_t end = first;
  auto note = [&](int64_t block, Dim bytes) {
    hold(first + block, bytes, function);
    end = std::max(end, first + block + 1);
  };
  for (Operation &op : function.front())
    for (OpResult result : op.getResults()) {
      std::optional<LateResult> late = lateResultOf(result);
      if (late && late->taken)
        note(late->block, *late->taken);
      if (late && isSizedByCallee(result))
        for (int64_t turn : llvm::seq(1 + isCarried(result)))
          note(late->block + turn, byteSize(result));
    }
  for (Operation &op : function.front())
    for (func::FuncOp callee : calleesOf(&op))
      add(callee, end);
}

void BlockTable::hold(int64_t block, Dim bytes, func::FuncOp function) {
  if (block >= std::ssize(largest))
    largest.resize(block + 1, Dim(0));
  std::optional<Dim> &most = largest[block],
                     own = Bounds(function).allowed(bytes);
  most = most && own ? std::optional(max(*most, *own)) : std::nullopt;
}

} // namespace fusec
