#include "RequiredFusions.h"

#include "fusec/Import/Import.h"

#include "llvm/ADT/StringExtras.h"

#include <set>

namespace fusec {

llvm::Error requirePresent(func::FuncOp model, ArrayRef<std::string> types) {
  if (types.empty())
    return llvm::Error::success();
  std::set<std::string> present;
  // A node may leave no op of its own. Those of subgraphs are not listed.
  Operation *module = model->getParentOp();
  if (auto listed = module->getAttrOfType<ArrayAttr>(OperatorsAttrName))
    for (StringRef type : listed.getAsValueRange<StringAttr>())
      present.insert(type.str());
  module->walk([&](Operation *op) {
    for (const SourceNode &node : nodesOf(op->getLoc()))
      present.insert(node.type);
  });
  for (const std::string &type : types)
    if (!present.contains(type))
      return llvm::createStringError(
          "--require-fused: the model computes no " + type +
          "\n  note: it has " +
          (present.empty() ? "no operators" : llvm::join(present, ", ")));
  return llvm::Error::success();
}

llvm::Error requireFused(const VariantReport &variant,
                         ArrayRef<std::string> types) {
  std::string notes;
  std::set<SourceNode> unfused;
  for (auto [index, kernel] : llvm::enumerate(variant.kernels))
    for (const SourceNode &node : kernel.nodes)
      if (kernel.isMap && llvm::is_contained(types, node.type) &&
          unfused.insert(node).second)
        notes += llvm::formatv(
            "\n  note: {0} is in kernel {1}, which only maps elements{2}{3}",
            node.str(), index, kernel.refusal.empty() ? "" : ": ",
            kernel.refusal);
  if (unfused.empty())
    return llvm::Error::success();
  return llvm::createStringError(
      "--require-fused: " + Twine(unfused.size()) +
      (unfused.size() == 1 ? " node is" : " nodes are") + " not fused for " +
      variant.processor + notes + "\n  help: --explain lists every kernel");
}

} // namespace fusec
