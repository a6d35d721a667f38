// The one way into the compiler.
#pragma once

#include "fusec/Driver/Report.h"
#include "fusec/Import/Import.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

/// How far to go. All but the last are printed, for each variant, instead of
/// written.
enum class Stage : uint8_t { Graph, Fused, Loops, Llvm, Asm, Ptx, Artifact };

/// An input or output that becomes `uint8` [N,H,W,C].
struct ImageOptions {
  static constexpr StringLiteral Formats[] = {"gray", "rgb", "bgr", "rgba",
                                              "bgra"};
  /// One of those.
  std::string format;
  /// Whether the model's own channels start with blue.
  bool modelIsBgr = false;
  /// The model sees (pixel - mean) / deviation. Both are for red, green, blue.
  std::array<float, 3> means{0, 0, 0}, deviations{255, 255, 255};
};

/// The names of an input, and of the output that the next run takes for it.
struct StateOptions {
  std::string input, output;
};

struct CompileOptions {
  /// The ONNX file.
  std::string model;
  /// If set, it gives the graph instead, in the form that importModel does. It
  /// is called once for each variant.
  std::function<llvm::Expected<OwningOpRef<ModuleOp>>(MLIRContext &)> build;
  /// Where the library and its header go. Created if need be. Without one, no
  /// code is generated: there is only the report.
  std::string folder;
  /// A C identifier.
  std::string name;
  /// Write an archive to link, instead of a shared library.
  bool isStatic = false;
  /// Store the weights as the model has them, and pack them at load.
  bool isSmall = false;
  ImportOptions import;
  /// By name. Neither goes with gradients.
  std::map<std::string, ImageOptions> images;
  std::vector<StateOptions> states;
  /// How many times `fc-gradient` is applied to the graph.
  int gradientOrder = 0;
  PipelineOptions pipeline;
  /// The artifact has a variant for each of these, and at least one. They are
  /// sorted as in Cpu::all() and Gpu::all(), and the CPUs suit `system`.
  std::vector<const Cpu *> cpus;
  std::vector<const Gpu *> gpus;
  /// What loads the artifact.
  const System *system = nullptr;

  /// The processor whose vector width and register count shape the kernels. By
  /// default each of `cpus`; another one lets a machine test that one's
  /// schedules.
  const Cpu *tilesFor = nullptr;
  Stage stage = Stage::Artifact;
  /// ONNX operators that must be part of another's kernel, such as `PRelu`.
  std::vector<std::string> requiredFusions;

  // Each of these is optional, and is called for every variant.
  std::function<void(StringRef)> warn;
  /// Is told what starts now, as in `optimizing for x86-64-v3`.
  std::function<void(StringRef)> progress;
  /// May read or change a function before each pass, whose name, such as
  /// `fc-fuse`, is for people. All phases run on the model first, then on each
  /// branch and loop body.
  std::function<void(Phase, StringRef pass, func::FuncOp)> beforePass;
};

/// The module that each variant starts from.
llvm::Expected<OwningOpRef<ModuleOp>> loadGraph(MLIRContext &context,
                                                const CompileOptions &options);

/// Prints any stage but the last to `out`. An error's text is the user's whole
/// message after `MODEL: error: `.
llvm::Expected<Report> compile(const CompileOptions &options,
                               llvm::raw_ostream &out);

} // namespace fusec
