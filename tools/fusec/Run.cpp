#include "Command.h"
#include "Console.h"
#include "Depfile.h"
#include "Explain.h"
#include "Npy.h"

#include "fusec/Tuning/Tuning.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace fusec {
namespace {

llvm::Error readArray(StringRef option, const std::string &path,
                      HostArray &array) {
  std::string problem;
  std::optional<HostArray> read = readNpy(path, problem);
  if (!read)
    return llvm::createStringError(option + ": " + problem);
  array = std::move(*read);
  return llvm::Error::success();
}

llvm::Expected<TuningFile> openTuningFile(const Command &command) {
  const CompileOptions &options = command.options;
  std::string path = command.tuningFile;
  if (path.empty() && !options.folder.empty())
    path = options.folder + "/" + options.name + ".tuning.json";
  else if (!path.empty() && !command.wantsTuning &&
           !llvm::sys::fs::exists(path))
    return llvm::createStringError("there is no tuning file " + path +
                                   "\n  help: --tune writes it");
  StringRef home = llvm::sys::path::parent_path(command.tuningFile);
  if (!home.empty() && home != options.folder &&
      !llvm::sys::fs::is_directory(home))
    return llvm::createStringError("--tuning: there is no folder " + home);
  return TuningFile::read(path);
}

llvm::Error flushOutput() {
  llvm::outs().flush();
  std::error_code code = llvm::outs().error();
  llvm::outs().clear_error();
  return code ? llvm::createStringError("can't print: " + code.message())
              : llvm::Error::success();
}

llvm::Error printDescription(StringRef path) {
  llvm::Expected<llvm::json::Value> description = describeModel(path);
  if (!description)
    return description.takeError();
  llvm::outs() << llvm::formatv("{0:2}\n", *description);
  return flushOutput();
}

/// The steps of one command, in order. Each check comes before any file is
/// written.
class Job {
public:
  Job(const Command &command, Console &console)
      : command(command), console(console), options(command.options),
        verification(command.verify), explanation(command.explain) {
    options.warn = std::bind_front(&Console::warn, &console);
    // Printed text and the progress line would share a terminal.
    if (options.stage == Stage::Artifact)
      options.progress = std::bind_front(&Console::progress, &console);
    options.pipeline.choose = std::bind_front(&TuningFile::choose, &tuning);
  }

  llvm::Error run() {
    for (auto step : {&Job::readFiles, &Job::tune, &Job::explainAhead,
                      &Job::verify, &Job::compile, &Job::writeSideFiles})
      if (llvm::Error error = (this->*step)())
        return error;
    if (command.writesArtifact())
      console.inform(summarize(report, options.folder));
    return llvm::Error::success();
  }

private:
  llvm::Error readFiles() {
    for (const auto &[input, file] : command.constantFiles)
      if (llvm::Error error =
              readArray("--const", file, options.import.constants[input]))
        return error;
    for (const auto &[input, file] : command.inputFiles)
      if (llvm::Error error = readArray(
              "-i", file,
              verification.inputs.emplace_back(input, HostArray()).second))
        return error;
    if (llvm::Error error = checkDepfile(command.depfile))
      return error;
    return openTuningFile(command).moveInto(tuning);
  }

  llvm::Error tune() {
    return command.wantsTuning
               ? tell(fusec::tune(options, command.tuningSizes, tuning))
               : llvm::Error::success();
  }

  /// The kernels are most wanted when a check of them fails.
  llvm::Error explainAhead() {
    if (!explanation ||
        (!command.wantsVerify && options.requiredFusions.empty()))
      return llvm::Error::success();
    CompileOptions planOnly = options;
    planOnly.stage = Stage::Artifact;
    planOnly.folder.clear();
    planOnly.requiredFusions.clear();
    return compileWith(planOnly);
  }

  llvm::Error verify() {
    return command.wantsVerify ? tell(verifyModel(options, verification))
                               : llvm::Error::success();
  }

  llvm::Error compile() { return compileWith(options); }

  llvm::Error compileWith(const CompileOptions &settings) {
    if (llvm::Error error =
            fusec::compile(settings, llvm::outs()).moveInto(report))
      return error;
    console.progress("");
    if (auto format = std::exchange(explanation, std::nullopt))
      explain(report, *format, llvm::outs());
    return flushOutput();
  }

  llvm::Error writeSideFiles() {
    if (command.wantsTuning)
      if (llvm::Error error = tuning.write())
        return error;
    if (command.depfile.empty())
      return llvm::Error::success();
    llvm::SetVector<StringRef> sources;
    sources.insert(options.model);
    sources.insert_range(report.dataFiles);
    sources.insert_range(llvm::make_second_range(command.constantFiles));
    if (llvm::sys::fs::exists(tuning.path))
      sources.insert(tuning.path);
    return writeDepfile(command.depfile, library(), sources.getArrayRef());
  }

  llvm::Error tell(llvm::Expected<std::string> outcome) {
    if (outcome)
      console.inform(*outcome);
    return outcome.takeError();
  }

  std::string library() const {
    SmallString<128> path(options.folder);
    llvm::sys::path::append(path, report.files.front());
    return path.str().str();
  }

  const Command &command;
  Console &console;
  CompileOptions options;
  VerifyOptions verification;
  /// Until it has been printed.
  std::optional<ExplainFormat> explanation;
  TuningFile tuning;
  Report report;
};

} // namespace

int run(const Command &command) {
  if (command.wantsHelp) {
    llvm::outs() << Help;
    return 0;
  }
  if (command.wantsVersion) {
    llvm::outs() << "fusec " FUSEC_VERSION " (artifact format "
                 << FUSEC_FORMAT_VERSION << ", LLVM " LLVM_VERSION_STRING ")\n";
    return 0;
  }
  Console console(command);
  if (llvm::Error error = command.wantsDescription
                              ? printDescription(command.options.model)
                              : Job(command, console).run()) {
    console.fail(std::move(error));
    return 1;
  }
  return 0;
}

} // namespace fusec
