// Which libibverbs and librdmacm the APIs above them use. WEFT_PROVIDER=auto|soft|system decides.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/common/libraries.h"

namespace weft::api {

// An environment variable without the blanks around it; empty if it is not set.
std::string read_setting(const char* name);

enum class ProviderKind { kSystem, kSoft };

std::string_view name_of(ProviderKind kind);

struct Provider {
  ProviderKind kind = ProviderKind::kSoft;
  std::optional<Libraries> libraries;  // Empty if the choice cannot be met.
  std::string reason;                  // Why this one was chosen, or why there is none.
};

// Chooses and loads on the first call, and logs a failure once. The choice lasts for the process.
const Provider& provider();

}  // namespace weft::api
