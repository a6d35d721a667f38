// Sees what each kernel computes, without changing any kernel: their results
// become outputs of the model, after every choice of fusion and schedule.
#pragma once

#include "Compare.h"
#include "Inputs.h"

namespace fusec::verification {

/// By the number of an output: what the model's own ops read in its place.
using Overrides = DenseMap<size_t, HostTensor>;

/// The outputs of a model at any stage before its kernels are scheduled. They
/// are copied into `context`, so that they outlast the compile.
llvm::Expected<SmallVector<HostTensor>>
interpretStage(func::FuncOp model, const Inputs &inputs, MLIRContext &context,
               const Overrides &overrides = Overrides());

/// Follows one compile, through CompileOptions::beforePass.
class Probes {
public:
  Probes(const Inputs &inputs, MLIRContext &context)
      : inputs(inputs), context(context) {}
  void beforePass(Phase phase, func::FuncOp model);
  /// Given all outputs of the compiled model, gets ready to follow the same
  /// compile again. That interprets each kernel on the operands that it had.
  void isolateKernels(ArrayRef<HostTensor> actual);

  /// The model's own outputs, by the interpreter, once the kernels were formed.
  ArrayRef<HostTensor> outputs() const {
    return ArrayRef(values).take_front(outputCount);
  }
  /// Why there are none, if the interpreter failed.
  std::string failure;

  /// Given all outputs of the compiled model, describes the first kernel whose
  /// result is not the interpreter's. "" if there is none.
  std::string findWrongKernel(ArrayRef<HostTensor> actual,
                              Tolerance tolerance) const;

private:
  struct Probe {
    std::string subject;
    /// Among the compiled model's outputs, and among `values`.
    size_t output, value;
    /// The kernel's part, if others also write this output.
    SmallVector<Span> box;
    bool isImage;
  };

  void interpretKernels(func::FuncOp model);
  void exposeResults(func::FuncOp model);

  const Inputs &inputs;
  MLIRContext &context;
  bool hasInterpreted = false;
  size_t outputCount = 0;
  SmallVector<HostTensor> values;
  std::vector<Probe> probes;
  Overrides overrides;
};

} // namespace fusec::verification
