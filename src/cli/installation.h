// Where weft's other parts are: always at the same place relative to the command.
#pragma once

#include <string>

namespace weft::cli {

// The absolute path of the file `name` in weft's private folder. Throws if it is missing.
std::string private_file(const std::string& name);

// A path to the same file that has none of the characters which LD_PRELOAD treats specially.
std::string preloadable_file(const std::string& name);

}  // namespace weft::cli
