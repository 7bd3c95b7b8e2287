#include "engine/audit/leaks.h"

#include "engine/qp/queue_pair.h"
#include "fabric/findings.h"

namespace weft::engine {
namespace {

template <class Kind>
void list_objects(const Context& context, const char* noun, std::string& list) {
  size_t count = 0;
  context.for_each<Kind>([&](const Kind& /*object*/) { ++count; });
  if (count == 0) return;
  list += os::format("{}{} {}{}", list.empty() ? "" : ", ", count, noun, count == 1 ? "" : "s");
}

}  // namespace

void check_for_leaks(const Context& context, Ending ending) {
  if (context.removed()) return;  // Its objects cannot be destroyed.
  context.for_each<Region>([](const Region& region) { region.check_mapping(); });

  std::string list;
  list_objects<QueuePair>(context, "QP", list);
  list_objects<SharedReceiveQueue>(context, "SRQ", list);
  list_objects<CompletionQueue>(context, "CQ", list);

  list_objects<AddressHandle>(context, "address handle", list);
  list_objects<Window>(context, "memory window", list);
  list_objects<Region>(context, "memory region", list);
  list_objects<DeviceMemory>(context, "device memory block", list);
  // librdmacm keeps one of each of these for as long as the process lives.
  if (ending == Ending::kContextClosed) {
    list_objects<CompletionChannel>(context, "completion channel", list);
    list_objects<XrcDomain>(context, "XRC domain", list);
    list_objects<ProtectionDomain>(context, "protection domain", list);
  }
  if (list.empty()) return;
  fabric::report_finding(
      "leak", os::format("{} {} without destroying {}", this_process(),
                         ending == Ending::kProcessExits ? "exits" : "closes the device", list));
}

}  // namespace weft::engine
