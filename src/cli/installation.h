// Naming weft's libraries to the loader, wherever they are installed.
#pragma once

#include <string>

namespace weft::cli {

// An absolute path to lib/weft/<name> that has none of the characters which LD_PRELOAD treats
// specially. Throws if the file is missing.
std::string preloadable_file(const std::string& name);

}  // namespace weft::cli
