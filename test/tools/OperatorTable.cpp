// fusec-operator-table: prints the table of docs/operators.md.
#include "fusec/Import/OperatorList.h"

#include "llvm/Support/raw_ostream.h"

int main() {
  llvm::outs() << "| Family | Operators |\n|---|---|\n";
  for (const auto &[family, names] : fusec::listOperators()) {
    llvm::outs() << "| " << family << " |";
    for (std::string_view name : names)
      llvm::outs() << " `" << name << "`";
    llvm::outs() << " |\n";
  }
}
