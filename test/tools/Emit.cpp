// fusec-emit PROCESSOR: prints the loops of the planned model on standard
// input, for the tests of the emitters.
#include "fusec/Codegen/Codegen.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

using namespace fusec;

int main(int argc, const char **argv) {
  const Cpu *cpu = argc == 2 ? Cpu::named(argv[1]) : nullptr;
  const Gpu *gpu = argc == 2 ? Gpu::named(argv[1]) : nullptr;
  if (!cpu && !gpu)
    return 2;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<FcDialect>();
  auto module = parseSourceFile<ModuleOp>("-", &context);
  if (!module)
    return 1;
  auto model = module->lookupSymbol<func::FuncOp>(ModelName);
  WeightTable weights;
  Program program =
      cpu ? emitProgram(model, weights, System::usualFor(cpu->architecture),
                        *cpu)
          : llvm::ExitOnError()(emitProgram(model, weights, *gpu));
  ModuleOp kernels = cpu ? *program.host : *program.device;
  kernels.print(llvm::outs());
  return failed(verify(kernels));
}
