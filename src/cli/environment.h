// The environment that makes a program use weft.
#pragma once

#include <map>
#include <string>

#include "cli/command.h"

namespace weft::cli {

using Variables = std::map<std::string, std::string>;

// The variables to set, given this process's own and the flags of settings.h. Applying them twice
// changes nothing more.
Variables weft_variables(const Arguments& arguments);

}  // namespace weft::cli
