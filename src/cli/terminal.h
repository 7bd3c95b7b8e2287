// The whole of a terminal, for a live view, and put back as it was afterwards.
#pragma once

#include <termios.h>

#include <csignal>
#include <optional>
#include <string>

#include "os/clock.h"
#include "os/fd.h"

namespace weft::cli {

struct ScreenSize {
  size_t columns = SIZE_MAX;
  size_t rows = SIZE_MAX;
};

class Terminal {
 public:
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  static bool is_present();
  static ScreenSize size();

  // Replaces what is shown. Long lines are cut short.
  static void show(const std::string& lines);

  enum class Wakening { kDeadline, kRedraw, kQuit };
  Wakening wait(os::Time deadline);

 private:
  void take_over();
  void give_back();

  sigset_t previous_mask_{};
  os::Fd signals_;
  std::optional<termios> previous_modes_;  // None if the keyboard is not ours.
};

}  // namespace weft::cli
