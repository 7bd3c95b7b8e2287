// The part of --fault (WEFT_FAULT) that is not about packets: CALL=N[:ERRNO] fails the Nth call of
// a function, and completion=N[:STATUS] the Nth completion.
#pragma once

#include <cstdint>

#include <string_view>
#include <vector>

namespace weft::fabric {

struct CallFault {
  std::string_view call;  // It lasts for ever.
  uint64_t ordinal = 0;   // From 1.
  int error = 0;
};

struct CompletionFault {
  uint64_t ordinal = 0;
  uint8_t status = 0;  // An ibv_wc_status.
};

struct FaultPlan {
  static constexpr size_t kMaxFaults = 64;

  // Whether an item with this name is for parse(), which skips the others.
  static bool claims(std::string_view name);
  // Throws EINVAL, with the right form.
  static FaultPlan parse(std::string_view text);

  std::vector<CallFault> calls;
  std::vector<CompletionFault> completions;
};

}  // namespace weft::fabric
