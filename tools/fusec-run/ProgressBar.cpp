#include "ProgressBar.h"

#include "system/StandardError.h"

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

namespace fusec {
namespace {

constexpr int Cells = 24;
constexpr std::chrono::milliseconds Patience{500}, FrameTime{100};

/// Spaces, since not every console knows escape sequences. They cover the bar,
/// its numbers and an echoed ^C.
constexpr auto Blank = [] {
  std::array<char, Cells + 20> line;
  line.fill(' ');
  line.front() = line.back() = '\r';
  return line;
}();

void eraseLine() { writeToStandardError(Blank); }

/// Dies of the signal, so that a shell's loop stops too.
extern "C" void eraseLineAndDie(int signal) {
  eraseLine();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

bool isTerminal() {
  const char *kind = std::getenv("TERM");
  return standardErrorIsTerminal() &&
         !(kind && std::string_view(kind) == "dumb");
}

} // namespace

ProgressBar::ProgressBar(FusecContext *context) : context(context) {
  auto listen = [](void *bar, double fraction) {
    static_cast<ProgressBar *>(bar)->update(fraction);
    return 0;
  };
  if (isTerminal())
    fusec_context_set_progress(context, listen, this, nullptr);
}

ProgressBar::~ProgressBar() {
  fusec_context_set_progress(context, nullptr, nullptr, nullptr);
  hide();
}

void ProgressBar::update(double fraction) {
  Clock::time_point now = Clock::now();
  if (!std::exchange(isRunning, fraction < 1)) {
    start = now;
    nextDraw = now + Patience;
  }
  if (!isRunning)
    return hide();
  if (now < nextDraw)
    return;
  nextDraw = now + FrameTime;
  wasShown = true;
  if (!std::exchange(isShown, true)) {
    onInterrupt = std::signal(SIGINT, eraseLineAndDie);
    if (onInterrupt == SIG_IGN)
      std::signal(SIGINT, SIG_IGN);
  }
  std::string cells(static_cast<size_t>(fraction * Cells), '#');
  std::fprintf(stderr, "\r[%-*s] %2d%% %4.0f s", Cells, cells.c_str(),
               static_cast<int>(fraction * 100),
               std::chrono::duration<double>(now - start).count());
}

void ProgressBar::hide() {
  if (!std::exchange(isShown, false))
    return;
  eraseLine();
  std::signal(SIGINT, onInterrupt);
}

} // namespace fusec
