// Reading the command line.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace weft::cli {

// Runs the subcommand of `root` that `words` name, or prints help. Returns the exit status.
int parse_and_run(const Command& root, std::vector<std::string> words);

}  // namespace weft::cli
