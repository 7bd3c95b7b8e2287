// One frame of `weft top`.
#pragma once

#include <string>
#include <vector>

#include "cli/census.h"
#include "cli/terminal.h"

namespace weft::cli {

struct Sample {
  os::Time time;
  Census census;
  std::vector<std::string> faults;
};

// The busiest come first. Columns and rows are left out as `screen` requires.
std::string draw_top(const Sample& before, const Sample& now, ScreenSize screen);

}  // namespace weft::cli
