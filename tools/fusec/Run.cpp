#include "Command.h"
#include "Console.h"
#include "Npy.h"

#include "fusec/Tuning/Tuning.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <csignal>

namespace fusec {
namespace {

llvm::Error execute(const Command &command, Console &console) {
  CompileOptions options = command.options;
  options.warn = [&](StringRef text) { console.warn(text); };
  for (const auto &[input, file] : command.constantFiles) {
    std::string problem;
    std::optional<HostArray> array = readNpy(file, problem);
    if (!array)
      return llvm::createStringError("--const: " + problem);
    options.import.constants[input] = std::move(*array);
  }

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
  llvm::Expected<TuningFile> file = TuningFile::read(path);
  if (!file)
    return file.takeError();
  if (command.wantsTuning)
    if (llvm::Error error =
            tune(options, command.tuningSizes, *file, llvm::errs()))
      return error;
  options.pipeline.choose = std::bind_front(&TuningFile::choose, &*file);
  if (llvm::Error error = compile(options, llvm::outs()))
    return error;
  llvm::outs().flush();
  if (std::error_code code = llvm::outs().error()) {
    llvm::outs().clear_error();
    return llvm::createStringError("can't print: " + code.message());
  }
  return command.wantsTuning ? file->write() : llvm::Error::success();
}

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
  // A file size limit should be a failed write, which is cleaned up after.
  std::signal(SIGXFSZ, SIG_IGN);
  Console console(command);
  if (llvm::Error error = execute(command, console)) {
    console.fail(std::move(error));
    return 1;
  }
  return 0;
}

} // namespace fusec
