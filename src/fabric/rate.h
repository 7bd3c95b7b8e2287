// Rates, as people write them: 10Gbit, 500Mbps, 100MB/s.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::fabric {

// In bytes a second. Throws EINVAL, with the right form.
uint64_t parse_rate(std::string_view text);

std::string format_rate(uint64_t bytes_per_second);

}  // namespace weft::fabric
