// Packet sequence numbers, which are 24 bits wide and wrap.
#pragma once

#include <cstdint>

#include "wire/psn.h"

namespace weft::engine {

// QP and SRQ numbers are as wide as PSNs.
inline constexpr uint32_t kNumberMask = 0xffffff;

using wire::Psn;

}  // namespace weft::engine
