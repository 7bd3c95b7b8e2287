// Failing the calls that --fault names. Each library counts the calls that it exports.
#pragma once

#include <string_view>

namespace weft::fabric {

// Counts a call. Returns the errno value that it must fail with, or 0.
int planned_error(std::string_view call);

}  // namespace weft::fabric
