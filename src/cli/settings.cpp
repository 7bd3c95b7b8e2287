#include "cli/settings.h"

#include <strings.h>

#include <cerrno>

#include "os/error.h"

namespace weft::cli {
namespace {

std::string one_of(std::initializer_list<const char*> choices, const std::string& value) {
  std::string listed;
  for (const char* choice : choices) {
    if (strcasecmp(choice, value.c_str()) == 0) return choice;
    listed += (listed.empty() ? "" : ", ") + std::string(choice);
  }
  os::fail(EINVAL, "'{}' is not one of {}", value, listed);
}

std::string check_transport(const std::string& value) { return one_of({"auto", "ring"}, value); }

}  // namespace

std::vector<Setting> settings() {
  return {
      {{"--transport", "auto|ring", "How data moves on this host; ring uses shared rings alone"},
       "WEFT_TRANSPORT",
       check_transport},
  };
}

std::vector<Option> setting_options() {
  std::vector<Option> options;
  for (const Setting& setting : settings()) options.push_back(setting.option);
  return options;
}

}  // namespace weft::cli
