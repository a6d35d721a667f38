// fusec-faulty PASS NODE ARGUMENTS...: the compiler with a planted fault, for
// the tests of --verify. Just before PASS, each addition that comes from the
// ONNX node named NODE becomes a subtraction.
#include "Command.h"

using namespace fusec;

static void breakAdditions(func::FuncOp model, StringRef name) {
  auto isVictim = [&](const SourceNode &node) { return node.name == name; };
  model.walk([&](arith::AddFOp sum) {
    if (llvm::none_of(nodesOf(sum.getLoc()), isVictim))
      return;
    OpBuilder builder(sum);
    sum->replaceAllUsesWith(
        arith::SubFOp::create(builder, sum.getLoc(), sum.getOperands()));
    sum.erase();
  });
}

int main(int argc, const char **argv) {
  if (argc < 3)
    return 2;
  Command command = llvm::ExitOnError()(parseCommand({argv + 3, argv + argc}));
  command.options.beforePass = [&](Phase, StringRef pass, func::FuncOp model) {
    if (pass == argv[1])
      breakAdditions(model, argv[2]);
  };
  return run(command);
}
