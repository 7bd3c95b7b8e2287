// weft doctor: what this machine allows, and how to mend what it does not.
#include <array>
#include <csignal>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/probes.h"
#include "os/error.h"

namespace weft::cli {
namespace {

Finding examine(const Probe& probe) {
  try {
    return probe.examine();
  } catch (const os::Error& error) {
    return {Health::kBroken, error.what(), probe.remedy_if_thrown};
  }
}

int report_health(const Arguments& /*arguments*/) {
  std::signal(SIGXFSZ, SIG_IGN);  // A low file-size limit is to be reported, not died of.
  std::signal(SIGCHLD, SIG_DFL);  // Probes wait for their children.
  constexpr std::array kVerdicts{"ok", "limited", "BROKEN"};
  bool broken = false;
  for (const Probe& probe : probes()) {
    const Finding finding = examine(probe);
    print("{:<8} {:<15} {}\n", kVerdicts[static_cast<size_t>(finding.health)], probe.subject,
          os::printable(finding.observation));
    if (!finding.remedy.empty()) print("{:<24} to mend: {}\n", "", os::printable(finding.remedy));
    broken |= finding.health == Health::kBroken;
  }
  return broken ? kExitFailure : 0;
}

}  // namespace

Command doctor_command() {
  return {.name = "doctor",
          .summary = "Check which fast paths this machine allows",
          .action = report_health};
}

}  // namespace weft::cli
