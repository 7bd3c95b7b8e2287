// weft ls: the fabric's processes, queue pairs, listeners and connections.
#include "cli/census.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/table.h"

namespace weft::cli {
namespace {

using std::to_string;

std::string address_text(const os::IpAddress& address, uint16_t port) {
  return address.is_v4() ? os::format("{}:{}", address.to_string(), port)
                         : os::format("[{}]:{}", address.to_string(), port);
}

void print_tables(const Census& census) {
  Table processes({"PID", "PROGRAM"});
  Table listeners({"PID", "LISTENER", "SPACE", "WAITING"});
  Table connections({"PID", "CONNECTION", "PEER", "SPACE", "STATE"});
  for (const ProcessReport& process : census.processes) {
    const std::string pid = to_string(process.pid);
    processes.add({pid, process.program});
    for (const auto& each : process.listeners) {
      listeners.add({pid, address_text(each.local_address, each.local_port), each.port_space,
                     os::format("{} of {}", each.waiting_requests, each.backlog)});
    }
    for (const auto& each : process.connections) {
      connections.add({pid, address_text(each.local_address, each.local_port),
                       address_text(each.remote_address, each.remote_port), each.port_space,
                       each.state});
    }
  }
  print("{}", processes.text());
  for (const Table* table : {&listeners, &connections}) {
    if (const std::string text = table->text(); !text.empty()) print("\n{}", text);
  }
}

int list_fabric(const Arguments& arguments) {
  const Census census = take_census();
  if (arguments.has("--json")) {
    print("{}\n", to_json(census));
  } else if (census.processes.empty()) {
    print("No program is using the fabric '{}'.\n", census.fabric);
  } else {
    print_tables(census);
  }
  return 0;
}

}  // namespace

Command ls_command() {
  return {.name = "ls",
          .summary = "List the processes, queue pairs and listeners of the fabric",
          .options = {{"--json", "", "Print JSON"}},
          .action = list_fabric};
}

}  // namespace weft::cli
