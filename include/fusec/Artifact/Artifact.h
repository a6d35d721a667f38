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
    /// Empty unless it is an image.
    std::string pixelFormat;

    /// For example `float32[N,3,112,112]`.
    std::string describe() const;
  };

  /// A C identifier.
  std::string name;
  std::vector<std::string> symbols;
  std::vector<Tensor> inputs, outputs, states;

  /// No function of the runtime starts like this.
  std::string querySymbol() const { return "fusec_artifact_" + name; }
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
  llvm::Function *prepare = nullptr, *run = nullptr, *pack = nullptr;
  /// Where its weights lie among the library's.
  int64_t weightsOffset = 0, weightsSize = 0;
  int64_t packedSize = 0, packScratchSize = 0;
  int64_t blockCount = 0;
  bool isRandom = false, kernelsOverlap = false;
  std::string ptx;
  std::vector<std::string> kernelNames, failures;
  std::vector<int64_t> kernelSharedBytes;
  std::vector<Step> steps;
};

/// Makes `module` a library's variant number `number`, and hides everything
/// else in it. The structs are laid out as the module's data layout says.
void describeVariant(llvm::Module &module, const Variant &variant,
                     size_t number);

/// LLVM's optimizer and code generator, for one processor.
class Backend {
public:
  Backend(const System &system, const Cpu &cpu);
  explicit Backend(const Gpu &gpu);
  /// Gives `module` the target's triple and data layout.
  void adopt(llvm::Module &module) const;
  /// Afterwards its functions keep their processor in any other module.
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

/// The contents of one file of code: all variants, or for the web just one.
struct Library {
  /// Each has been described and optimized. They share a context.
  std::vector<std::unique_ptr<llvm::Module>> variants;
  /// In ascending order.
  std::vector<WeightBytes> weights;
  /// One that runs any of them.
  const Cpu *cpu = nullptr;
  /// Whether a variant needs more of the runtime than format 1 gives.
  bool needsFormat2 = false;
  llvm::SmallString<0> object;

  int64_t weightsSize() const {
    return weights.empty()
               ? 0
               : weights.back().offset + std::ssize(weights.back().bytes);
  }
};

struct Artifact {
  Signature signature;
  const System *system = nullptr;
  /// Whether its library is an archive to link, not one to load.
  bool isStatic = false;
  llvm::SmallVector<Library, 0> libraries;
};

/// Turns the variants of `library` into its `object`, which needs no other.
llvm::Error emitObject(const Artifact &artifact, Library &library);

/// Writes the files of `artifact` in `folder`, and returns their names, with
/// the one that a user names first. Each appears whole or not at all, and
/// replaces only one of fusec's own.
llvm::Expected<std::vector<std::string>>
writeArtifact(llvm::StringRef folder, const Artifact &artifact);

} // namespace fusec
