// Keeps weft's settings for servers that clear their environment, as nginx's workers do. The RDMA
// libraries start afresh in each child, and would otherwise join another fabric than the
// listener's.
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>

#include "api/sdp/preload/edge.h"

namespace weft::sdp {
namespace {

constexpr std::string_view kSettingPrefix = "WEFT_";

constinit std::atomic<const std::vector<std::string>*> kept_settings{nullptr};

char* kept_setting(std::string_view name) {
  const std::vector<std::string>* settings = kept_settings;
  if (settings == nullptr || !name.starts_with(kSettingPrefix)) return nullptr;
  for (const std::string& setting : *settings) {
    if (setting.starts_with(name) && setting[name.size()] == '=') {
      return const_cast<char*>(&setting[name.size() + 1]);
    }
  }
  return nullptr;
}

}  // namespace

void keep_settings() {
  if (kept_settings != nullptr) return;
  auto settings = std::make_unique<std::vector<std::string>>();
  for (char** it = environ; it != nullptr && *it != nullptr; ++it) {
    if (std::string_view(*it).starts_with(kSettingPrefix)) settings->emplace_back(*it);
  }
  kept_settings = settings.release();
}

}  // namespace weft::sdp

WEFT_INTERPOSE char* secure_getenv(const char* name) noexcept {
  if (getauxval(AT_SECURE) != 0) return nullptr;
  char* value = getenv(name);
  return value != nullptr ? value : weft::sdp::kept_setting(name);
}
