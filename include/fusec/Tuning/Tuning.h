// Schedules chosen by timing them, instead of by the cost model.
#pragma once

#include "fusec/Driver/Compile.h"

namespace fusec {

/// The winners, by processor and kernel.
class TuningFile {
public:
  /// A file that does not exist holds nothing.
  static llvm::Expected<TuningFile> read(const std::string &path);
  /// Replaces the file in one step.
  llvm::Error write() const;

  /// Names what a schedule's speed depends on. Stored in tuning files.
  static std::string keyOf(StringRef processor, FusedOp kernel,
                           ArrayRef<ScheduleAttr> ranked);
  /// The winner for `kernel` if there is one and it is among `ranked`, apart
  /// from its band. Otherwise the first of `ranked`.
  Choice choose(StringRef processor, FusedOp kernel,
                ArrayRef<ScheduleAttr> ranked) const;

  std::string path;
  std::map<std::string, Knobs> winners;
};

/// Times the likeliest schedules of each kernel on this machine, with the
/// symbols at `sizes`, and adds the winners to `file`. Returns a line for
/// each processor.
llvm::Expected<std::string> tune(const CompileOptions &options,
                                 const std::map<std::string, int64_t> &sizes,
                                 TuningFile &file);

} // namespace fusec
