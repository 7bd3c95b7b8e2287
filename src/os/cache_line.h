// The unit in which cores take memory from each other.
#pragma once

#include <cstddef>

namespace weft::os {

inline constexpr size_t kCacheLine = 64;

}  // namespace weft::os
