#include "fusec/Artifact/Artifact.h"

#include "llvm/IR/Constants.h"

#include <gtest/gtest.h>

namespace {

/// The `struct_size` of a variant's descriptor.
uint64_t variantSize(llvm::StringRef dataLayout) {
  llvm::LLVMContext context;
  llvm::Module module("variant", context);
  module.setDataLayout(dataLayout);
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getVoidTy(context), false),
      llvm::GlobalValue::ExternalLinkage, "entry", module);
  fusec::describeVariant(module, {"x86-64", function, function}, 0);
  llvm::Constant *variant =
      module.getNamedGlobal("fusec_variant.0")->getInitializer();
  return llvm::cast<llvm::ConstantInt>(variant->getOperand(0))->getZExtValue();
}

TEST(Descriptor, IsLaidOutForTheTarget) {
  EXPECT_EQ(variantSize("e-i64:64"), sizeof(FusecVariant));
  // Ten integers and ten pointers. Four pointers are padded where integers
  // are aligned to eight bytes, as in WebAssembly.
  EXPECT_EQ(variantSize("e-p:32:32-i64:32"), 10 * 8 + 10 * 4);
  EXPECT_EQ(variantSize("e-p:32:32-i64:64"), 10 * 8 + 10 * 4 + 4 * 4);
}

} // namespace
