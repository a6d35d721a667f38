#include "Processor.h"

#include "system/Cpu.h"

#include <algorithm>

namespace fusec {

const char *hostProcessor() { return cpu::levels().back(); }

bool hostSupports(const char *processor) {
  std::string_view rest = processor;
  for (size_t plus; (plus = rest.rfind('+')) != rest.npos;) {
    if (!cpu::hasFeature({rest.data() + plus + 1, rest.size() - plus - 1}))
      return false;
    rest.remove_suffix(rest.size() - plus);
  }
  return std::ranges::any_of(cpu::levels(),
                             [&](const char *level) { return rest == level; });
}

FloatMode::FloatMode(Subnormals subnormals)
    : wanted(cpu::plainFloatMode(subnormals == Subnormals::Flush)) {
  resume();
}

FloatMode::~FloatMode() { suspend(); }

void FloatMode::suspend() const { cpu::setFloatMode(saved); }

void FloatMode::resume() {
  saved = cpu::floatMode();
  cpu::setFloatMode(wanted);
}

} // namespace fusec
