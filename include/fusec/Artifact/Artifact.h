// From LLVM IR to the files that a user ships.
#pragma once

#include "fusec/Target/Cpu.h"
#include "fusec/Target/Gpu.h"
#include "fusec/abi.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace fusec {

/// What a model's user sees of it.
struct Signature {
  struct Tensor {
    std::string name;
    FusecType type;
    /// As in FusecTensorInfo, with "" for the name of a fixed axis.
    std::vector<int64_t> dims;
    std::vector<std::string> dimNames;

    /// For example `float32[N,3,112,112]`.
    std::string describe() const;
  };

  /// A C identifier.
  std::string name;
  std::vector<std::string> symbols;
  std::vector<Tensor> inputs, outputs;
  /// Whether the library is an archive to link, not a shared one to load.
  bool isStatic = false;

  /// No function of the runtime starts like this.
  std::string querySymbol() const { return "fusec_artifact_" + name; }
  std::string libraryFile() const {
    return "lib" + name + (isStatic ? ".a" : ".so");
  }
  std::string headerFile() const { return name + ".h"; }
};

struct WeightBytes {
  int64_t offset;
  llvm::ArrayRef<char> bytes;
};

/// The fields of a FusecStepInfo.
struct Step {
  std::string kind, algorithm, shape, nodes;
};

/// The fields of a FusecVariant.
struct Variant {
  std::string processor;
  llvm::Function *prepare = nullptr, *run = nullptr;
  /// Where its weights lie among the artifact's.
  int64_t weightsOffset = 0, weightsSize = 0;
  std::string ptx;
  std::vector<std::string> kernelNames, failures;
  std::vector<Step> steps;
};

// These two lay out their structs as the module's data layout says.

/// Makes `module` the artifact's variant number `number`, and hides everything
/// else in it.
void describeVariant(llvm::Module &module, const Variant &variant,
                     size_t number);
/// Adds the artifact's descriptor, its query function and its note to `module`.
void describeArtifact(llvm::Module &module, const Signature &signature,
                      size_t variants);

/// LLVM's optimizer and code generator, for one processor.
class Backend {
public:
  Backend(const System &system, const Cpu &cpu);
  explicit Backend(const Gpu &gpu);
  /// Gives `module` the target's triple and data layout.
  void adopt(llvm::Module &module) const;
  void optimize(llvm::Module &module);
  /// An object file, or assembly, which for a GPU is PTX.
  llvm::SmallString<0> emit(llvm::Module &module, llvm::CodeGenFileType type);

private:
  Backend(const llvm::Triple &triple, llvm::StringRef processor,
          llvm::StringRef features);

  /// Null for a GPU.
  const Cpu *cpu = nullptr;
  std::unique_ptr<llvm::TargetMachine> machine;
};

/// Links `objects` and `weights` into `folder`'s library and writes its header.
/// Each file appears whole or not at all, and replaces only one of fusec's own.
llvm::Error writeArtifact(llvm::StringRef folder, const System &system,
                          const Signature &signature,
                          llvm::ArrayRef<llvm::SmallString<0>> objects,
                          llvm::ArrayRef<WeightBytes> weights);

} // namespace fusec
