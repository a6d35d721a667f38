// {"fusec_tuning": 1, "schedules": {KEY: {"algorithm": ..., "rows": ...}}}
#include "fusec/Tuning/Tuning.h"

#include "fusec/Driver/Files.h"
#include "fusec/Graph/Dispatch.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace fusec {

constexpr int64_t FormatVersion = 1;
/// A band sizes each thread's scratch.
constexpr int64_t LongestBand = 4096;

static bool fromJSON(const llvm::json::Value &value, Knobs &schedule,
                     llvm::json::Path path) {
  llvm::json::ObjectMapper fields(value, path);
  std::string name;
  if (!fields || !fields.map("algorithm", name) ||
      !fields.map("rows", schedule.rows) ||
      !fields.map("columns", schedule.columns) ||
      !fields.map("band", schedule.band))
    return false;
  AllAttributes::forEach([&]<typename Attr>(Attr) {
    if constexpr (requires { Attr::Names; })
      for (StringRef known : Attr::Names)
        if (known == name)
          schedule.name = known;
  });
  if (schedule.name.empty() || schedule.band < 1 ||
      schedule.band > LongestBand) {
    path.report("expected a known algorithm and a band of 1 to 4096");
    return false;
  }
  return true;
}

llvm::Expected<TuningFile> TuningFile::read(const std::string &path) {
  TuningFile file{path};
  auto refuse = [&](const Twine &cause) {
    return llvm::createStringError(
        "can't use " + path + " as a tuning file: " + cause +
        "\n  help: move it away, or name another with --tuning");
  };
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer) {
    if (!llvm::sys::fs::exists(path))
      return file;
    return refuse(buffer.getError().message());
  }
  StringRef text = (*buffer)->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  llvm::Expected<llvm::json::Value> document = llvm::json::parse(text);
  if (!document)
    return refuse(toString(document.takeError()));

  llvm::json::Path::Root root;
  llvm::json::ObjectMapper fields(*document, root);
  int64_t version = 0;
  if (!fields || !fields.map("fusec_tuning", version))
    return refuse(toString(root.getError()));
  if (version != FormatVersion)
    return refuse("it has format " + Twine(version) +
                  ", and this fusec reads " + Twine(FormatVersion));
  if (!fields.map("schedules", file.winners))
    return refuse(toString(root.getError()));
  return file;
}

llvm::Error TuningFile::write() const {
  llvm::json::Object schedules;
  for (const auto &[key, schedule] : winners)
    schedules[key] = llvm::json::Object{{"algorithm", schedule.name},
                                        {"rows", schedule.rows},
                                        {"columns", schedule.columns},
                                        {"band", schedule.band}};
  return replaceFile(
      path, llvm::formatv("{0:2}\n", llvm::json::Value(llvm::json::Object{
                                         {"fusec_tuning", FormatVersion},
                                         {"schedules", std::move(schedules)}}))
                .str());
}

std::string TuningFile::keyOf(StringRef processor, FusedOp kernel,
                              ArrayRef<ScheduleAttr> ranked) {
  Operation *anchor = kernel.getAnchor();
  std::string key = (processor + " " + anchor->getName().stripDialect()).str();
  for (Value operand : anchor->getOperands())
    key += " " + toString(shapeOf(operand));
  key += " to " + toString(kernel.getDomain());
  if (auto local = dyn_cast<LocalOp>(anchor))
    for (const WindowAxis &axis : local.getWindow())
      key += llvm::formatv(" k{0}s{1}d{2}t{3}", axis.size, axis.stride,
                           axis.dilation, axis.spread);
  // Format 1 names no type for f32.
  if (Type type = elementOf(anchorInput(kernel, 0)); !type.isF32())
    llvm::raw_string_ostream(key) << " " << type;
  else if (llvm::any_of(ranked, llvm::IsaPred<MmaAttr>))
    key += " tf32";
  if (Operation *inner = innerAnchorOf(kernel))
    key += " of " + toString(shapeOf(inner->getOperand(0)));
  return key;
}

Choice TuningFile::choose(StringRef processor, FusedOp kernel,
                          ArrayRef<ScheduleAttr> ranked) const {
  // Reductions follow a rule, and are never timed.
  bool hasChoice = ranked.size() > 1 && !kernel.getAnchorAs<ReduceOp>();
  auto winner = hasChoice ? winners.find(keyOf(processor, kernel, ranked))
                          : winners.end();
  if (winner == winners.end())
    return {};
  const Knobs &stored = winner->second;
  // A CPU's tile takes any band. A GPU's is offered with each that it can have.
  for (auto [number, schedule] : llvm::enumerate(ranked))
    if (Knobs knobs = schedule.getKnobs();
        knobs.name == stored.name && knobs.rows == stored.rows &&
        knobs.columns == stored.columns &&
        (knobs.band == stored.band || !Gpu::named(processor)))
      return {number, stored.band};
  return {};
}

} // namespace fusec
