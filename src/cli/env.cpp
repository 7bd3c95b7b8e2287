// weft env: what `weft run` would set, for a POSIX shell to evaluate.
#include "cli/environment.h"
#include "cli/output.h"
#include "cli/settings.h"

namespace weft::cli {
namespace {

std::string shell_quoted(const std::string& text) {
  std::string quoted = "'";
  for (const char character : text) {
    quoted += character == '\'' ? std::string("'\\''") : std::string(1, character);
  }
  return quoted + "'";
}

int print_exports(const Arguments& arguments) {
  for (const auto& [name, value] : weft_variables(arguments)) {
    print("export {}={}\n", name, shell_quoted(value));
  }
  return 0;
}

}  // namespace

Command env_command() {
  return {.name = "env",
          .summary = "Print the same settings for a shell: eval \"$(weft env)\"",
          .options = setting_options(),
          .action = print_exports};
}

}  // namespace weft::cli
