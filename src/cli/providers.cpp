// weft providers: where NetworkDirect, WinVerbs and SDP programs get their device, and why.
#include "api/common/provider.h"
#include "cli/command.h"
#include "cli/output.h"
#include "os/error.h"

namespace weft::cli {
namespace {

void describe_provider(api::ProviderKind kind) {
  print("{}\n", api::name_of(kind));
  try {
    const api::Libraries libraries = kind == api::ProviderKind::kSoft
                                         ? api::Libraries::load_soft()
                                         : api::Libraries::load_system();
    print("  library: {}\n", os::printable(libraries.verbs_path()));
    for (const std::string& name : libraries.device_names()) {
      print("  device:  {}\n", os::printable(name));
    }
  } catch (const os::Error& error) {
    print("  unavailable: {}\n", os::printable(error.what()));
  }
}

int list_providers(const Arguments& /*arguments*/) {
  // Chosen first, since loading either would look like `weft run`. It explains its own failure.
  const api::Provider& chosen = api::provider();
  describe_provider(api::ProviderKind::kSystem);
  describe_provider(api::ProviderKind::kSoft);
  print("chosen: {}, because {}\n", chosen.libraries ? api::name_of(chosen.kind) : "none",
        os::printable(chosen.reason));
  return chosen.libraries ? 0 : kExitFailure;
}

}  // namespace

Command providers_command() {
  return {.name = "providers",
          .summary = "Show which device NetworkDirect, WinVerbs and SDP programs use, and why",
          .action = list_providers};
}

}  // namespace weft::cli
