#include "cli/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/output.h"
#include "cli/table.h"
#include "os/error.h"
#include "os/parse.h"

namespace weft::cli {
namespace {

// The alternate screen, no cursor, and no wrapping; and their opposites.
constexpr const char* kEnterView = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr const char* kLeaveView = "\x1b[?7h\x1b[?25h\x1b[?1049l";

void emit(const std::string& text) {
  print("{}", text);
  std::fflush(stdout);
}

}  // namespace

Terminal::Terminal() {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH})
    sigaddset(&handled, number);
  signals_ = os::Fd(os::check(signalfd(-1, &handled, SFD_CLOEXEC), "watch for signals"));
  sigprocmask(SIG_BLOCK, &handled, &previous_mask_);
  take_over();
}

Terminal::~Terminal() {
  give_back();
  sigprocmask(SIG_SETMASK, &previous_mask_, nullptr);
}

bool Terminal::is_present() { return isatty(STDOUT_FILENO) != 0 && os::setting("TERM") != "dumb"; }

ScreenSize Terminal::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0)
    return {80, 24};
  return {window.ws_col, window.ws_row};
}

void Terminal::take_over() {
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) {
    previous_modes_ = modes;
    modes.c_lflag &= ~tcflag_t{ICANON | ECHO};
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  emit(kEnterView);
}

void Terminal::give_back() {
  emit(kLeaveView);
  if (previous_modes_) tcsetattr(STDIN_FILENO, TCSANOW, &*previous_modes_);
}

void Terminal::show(const std::string& lines) {
  const ScreenSize screen = size();
  std::string frame;
  std::string_view rest = lines;
  for (size_t row = 1; row <= screen.rows; ++row) {
    // Go to the row, and erase it.
    frame += os::format("\x1b[{};1H\x1b[K{}", row,
                        clipped(std::string(os::take_until(rest, '\n')), screen.columns));
  }
  emit(frame);
}

Terminal::Wakening Terminal::wait(os::Time deadline) {
  std::array<pollfd, 2> ready{
      {{signals_.get(), POLLIN, 0}, {previous_modes_ ? STDIN_FILENO : -1, POLLIN, 0}}};
  const timespec left = os::to_timespec(std::max(deadline - os::now(), os::Duration::zero()));
  if (ppoll(ready.data(), ready.size(), &left, nullptr) <= 0) return Wakening::kDeadline;

  if (ready[1].revents != 0) {
    char key = 0;
    return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q' ? Wakening::kQuit
                                                                        : Wakening::kRedraw;
  }
  signalfd_siginfo signal{};
  os::check(read(signals_.get(), &signal, sizeof signal), "read a signal");
  if (signal.ssi_signo == SIGTSTP) {
    give_back();
    raise(SIGSTOP);
    take_over();
  }
  return signal.ssi_signo == SIGTSTP || signal.ssi_signo == SIGWINCH ? Wakening::kRedraw
                                                                     : Wakening::kQuit;
}

}  // namespace weft::cli
