// An engine compiles WebAssembly as it is written: it reorders nothing, and
// simplifies no address. So the code must leave LLVM in its final form.
#include "Parts.h"

#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsWebAssembly.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec::artifact {

/// Has the accesses of `block` that lie a constant apart share one address. An
/// instruction holds an offset only if that is positive and known not to wrap.
static void shareAddresses(BasicBlock &block, ScalarEvolution &evolution) {
  struct Family {
    const SCEV *first;
    SmallVector<std::pair<Use *, int64_t>> members;
  };
  SmallVector<Family> families;
  for (Instruction &access : block) {
    if (!isa<LoadInst, StoreInst>(access))
      continue;
    Use &address = access.getOperandUse(isa<StoreInst>(access));
    const SCEV *formula = evolution.getSCEV(address);
    std::optional<APInt> offset;
    // Relatives are near each other, and a long block has many families.
    constexpr size_t MostSearched = 64;
    MutableArrayRef recent = MutableArrayRef(families).take_back(MostSearched);
    Family *family = find_if(recent, [&](const Family &each) {
      offset = evolution.computeConstantDifference(formula, each.first);
      return offset.has_value();
    });
    if (offset)
      family->members.emplace_back(&address, offset->getSExtValue());
    else
      families.push_back({formula, {{&address, 0}}});
  }

  for (const auto &[first, members] : families) {
    if (members.size() == 1)
      continue;
    int64_t least = min_element(members, less_second())->second;
    Use &leader = *members.front().first;
    IRBuilder<> builder(cast<Instruction>(leader.getUser()));
    // Frozen, so that no later pass derives each address anew.
    Value *base = builder.CreateFreeze(builder.CreatePtrAdd(
        leader, ConstantInt::getSigned(builder.getInt32Ty(), least)));
    for (auto [address, offset] : members)
      address->set(builder.CreatePtrAdd(base, builder.getInt32(offset - least),
                                        "", GEPNoWrapFlags::all()));
  }
}

static bool isMultiplyAdd(const Value *value) {
  using namespace PatternMatch; // NOLINT(google-build-using-namespace)
  if (match(value, m_c_Add(m_Value(), m_Intrinsic<Intrinsic::wasm_dot>())))
    return true;
  const auto *call = dyn_cast<IntrinsicInst>(value);
  return call && call->getIntrinsicID() == Intrinsic::fmuladd &&
         call->getType()->isVectorTy();
}

/// To save locals, LLVM moves each step of a sum down to the next one. Then all
/// the factors of an unrolled tile are live at once, and the engine spills.
static void keepInPlace(Instruction &sum) {
  Type *type = sum.getType();
  if (type->getPrimitiveSizeInBits() != 128)
    return;
  IRBuilder<> builder(sum.getNextNode());
  builder.CreateCall(
      InlineAsm::get(FunctionType::get(builder.getVoidTy(), type, false), "",
                     "r", /*hasSideEffects=*/true),
      &sum);
}

/// For a select between the values that it compares, LLVM 22 would take relaxed
/// SIMD's minimum or maximum, which may drop a NaN. pmin(a, b) is
/// `b < a ? b : a`, and pmax(a, b) is `a < b ? b : a`. Any other select on a
/// comparison needs no exact mask of bits.
static void chooseSelect(SelectInst &select, const Cpu &cpu) {
  auto *test = dyn_cast<FCmpInst>(select.getCondition());
  if (!test || !test->getType()->isVectorTy() || !cpu.has("relaxed-simd"))
    return;
  Value *yes = select.getTrueValue(), *no = select.getFalseValue();
  IRBuilder<> builder(&select);
  auto *whole = FixedVectorType::get(builder.getInt32Ty(), 4);
  Value *chosen = nullptr;
  bool picks =
      is_contained(test->operands(), yes) && is_contained(test->operands(), no);
  CmpInst::Predicate holds = test->getOperand(0) == yes
                                 ? test->getPredicate()
                                 : test->getSwappedPredicate();
  if (picks && select.getType()->getPrimitiveSizeInBits() == 128 &&
      (holds == CmpInst::FCMP_OLT || holds == CmpInst::FCMP_OGT)) {
    chosen = builder.CreateBinaryIntrinsic(holds == CmpInst::FCMP_OLT
                                               ? Intrinsic::wasm_pmin
                                               : Intrinsic::wasm_pmax,
                                           no, yes);
  } else if (select.getType()->getScalarSizeInBits() == 32 &&
             select.getType()->getPrimitiveSizeInBits() == 128) {
    chosen = builder.CreateBitCast(
        builder.CreateIntrinsic(whole, Intrinsic::wasm_relaxed_laneselect,
                                {builder.CreateBitCast(yes, whole),
                                 builder.CreateBitCast(no, whole),
                                 builder.CreateSExt(test, whole)}),
        select.getType());
  } else {
    if (!picks)
      return;
    // Hides that they are the same.
    Type *type = yes->getType();
    select.setTrueValue(builder.CreateArithmeticFence(yes, type));
    return;
  }
  select.replaceAllUsesWith(chosen);
  select.eraseFromParent();
}

void shapeForWebAssembly(Function &function, const Cpu &cpu,
                         ScalarEvolution &evolution) {
  for (BasicBlock &block : function)
    shareAddresses(block, evolution);
  for (Instruction &operation : make_early_inc_range(instructions(function)))
    if (auto *select = dyn_cast<SelectInst>(&operation))
      chooseSelect(*select, cpu);
    else if (isMultiplyAdd(&operation) &&
             any_of(operation.uses(), [](const Use &use) {
               return isa<PHINode>(use.getUser()) ||
                      (isMultiplyAdd(use.getUser()) &&
                       (use.getOperandNo() == 2 ||
                        isa<BinaryOperator>(use.getUser())));
             }))
      keepInPlace(operation);
}

} // namespace fusec::artifact
