#include "Command.h"

int main(int argc, const char **argv) {
  auto command = fusec::parseCommand({argv + 1, argv + argc});
  if (command)
    return fusec::run(*command);
  llvm::errs() << "fusec: error: " << toString(command.takeError())
               << "\n  help: fusec --help lists the options\n";
  return 2;
}
