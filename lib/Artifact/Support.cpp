// The functions that code would otherwise import from its system.
#include "Parts.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Linker/Linker.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec::artifact {

/// The C function that does `operation` on doubles; empty if `cpu` needs none.
static StringRef functionFor(const Instruction &operation, const Cpu &cpu) {
  struct Row {
    Intrinsic::ID intrinsic;
    StringLiteral function;
    bool isRounding = false;
  };
  static constexpr Row Table[] = {{Intrinsic::cos, "cos"},
                                  {Intrinsic::sin, "sin"},
                                  {Intrinsic::exp, "exp"},
                                  {Intrinsic::log, "log"},
                                  {Intrinsic::pow, "pow"},
                                  {Intrinsic::tanh, "tanh"},
                                  {Intrinsic::ceil, "ceil", true},
                                  {Intrinsic::floor, "floor", true},
                                  {Intrinsic::roundeven, "rint", true}};
  if (const auto *call = dyn_cast<IntrinsicInst>(&operation))
    for (const Row &row : Table)
      if (row.intrinsic == call->getIntrinsicID() &&
          !(row.isRounding && cpu.rounds()))
        return row.function;
  return operation.getOpcode() == Instruction::FRem ? "fmod" : "";
}

static void replaceWithCalls(Instruction &operation, StringRef name) {
  IRBuilder<> builder(&operation);
  auto *call = dyn_cast<CallInst>(&operation);
  SmallVector<Value *> operands(call ? call->args() : operation.operands());
  Type *scalar = operation.getType()->getScalarType();
  FunctionCallee function = operation.getModule()->getOrInsertFunction(
      (name + (scalar->isFloatTy() ? "f" : "")).str(),
      FunctionType::get(scalar, SmallVector<Type *>(operands.size(), scalar),
                        /*isVarArg=*/false));
  auto emit = [&](ArrayRef<Value *> arguments) {
    CallInst *made = builder.CreateCall(function, arguments);
    // Or else LLVM would turn it back.
    made->addFnAttr(Attribute::NoBuiltin);
    return made;
  };
  Value *result = PoisonValue::get(operation.getType());
  if (auto *vector = dyn_cast<FixedVectorType>(operation.getType()))
    for (unsigned lane : seq(vector->getNumElements())) {
      auto arguments = map_to_vector(operands, [&](Value *operand) {
        return builder.CreateExtractElement(operand, lane);
      });
      result = builder.CreateInsertElement(result, emit(arguments), lane);
    }
  else
    result = emit(operands);
  operation.replaceAllUsesWith(result);
  operation.eraseFromParent();
}

void callMathFunctions(Module &module, const Cpu &cpu) {
  for (Function &function : module)
    for (Instruction &operation : make_early_inc_range(instructions(function)))
      if (StringRef name = functionFor(operation, cpu); !name.empty())
        replaceWithCalls(operation, name);
}

/// The bitcode is of portable C, so only its labels name a target.
static void defineMath(Module &module) {
  std::unique_ptr<Module> math = cantFail(
      getLazyBitcodeModule({MathBitcode, "math"}, module.getContext()));
  math->setTargetTriple(module.getTargetTriple());
  math->setDataLayout(module.getDataLayout());
  cantFail(math->materializeMetadata());
  for (NamedMDNode &label : make_early_inc_range(math->named_metadata()))
    label.eraseFromParent();
  for (Function &function : *math)
    for (StringRef label : {"target-cpu", "target-features", "tune-cpu"})
      function.removeFnAttr(label);
  Linker::linkModules(module, std::move(math), Linker::LinkOnlyNeeded);
}

// Windows grows a stack a page at a time, so a function with a large frame
// first calls one of these to touch each page. They keep their argument.

/// The frame's bytes are in rax.
constexpr StringLiteral X86StackProbe = R"(
  .text
___chkstk_ms:
  push %rax
  push %rcx
  mov %rsp, %rcx
1:
  sub $4096, %rcx
  test %al, 24(%rcx)
  sub $4096, %rax
  ja 1b
  pop %rcx
  pop %rax
  ret
)";

/// They are 16 times x15.
constexpr StringLiteral ArmStackProbe = R"(
  .text
  .p2align 2
__chkstk:
  mov x16, sp
  sub x17, x16, x15, lsl #4
1:
  sub x16, x16, #4096
  ldr xzr, [x16]
  cmp x16, x17
  b.hi 1b
  ret
)";

void defineSupport(Module &module) {
  if (any_of(module, [](const Function &function) {
        return function.isDeclaration() && !function.isIntrinsic();
      }))
    defineMath(module);
  const Triple &triple = module.getTargetTriple();
  if (triple.isOSWindows())
    module.appendModuleInlineAsm(triple.isX86() ? X86StackProbe
                                                : ArmStackProbe);
}

} // namespace fusec::artifact
