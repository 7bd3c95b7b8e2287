// Numbers that a remote peer cannot guess.
#pragma once

#include <cstdint>

namespace weft::os {

uint64_t unpredictable_number();

}  // namespace weft::os
