// The flags of `weft run` and `weft env`. Each only sets a WEFT_* variable for the libraries.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace weft::cli {

struct Setting {
  Option option;  // A switch sets the variable to 1; repeated values are joined with commas.
  std::string variable;
  // Returns the value in the form that the libraries read, or throws os::Error with EINVAL and the
  // right form. Null if any value will do.
  std::string (*check)(const std::string& value) = nullptr;
};

std::vector<Setting> settings();
std::vector<Option> setting_options();

}  // namespace weft::cli
