#include "runtime/traffic_log.h"

#include <unistd.h>

#include "os/log.h"
#include "runtime/instance.h"
#include "transport/shm/inspect.h"

namespace weft::runtime {

[[gnu::destructor]] void log_traffic() noexcept try {
  const Node* node = existing_node();
  if (node == nullptr || !os::log_enabled(os::LogLevel::kDebug)) return;
  const shm::Counts totals = shm::inspect(node->tables().qps).totals;
  const auto text = [](const shm::TrafficCount& count) {
    return os::format("{} ({} B)", count.operations, count.bytes);
  };
  os::log(os::LogLevel::kDebug,
          "traffic of pid {}: sends {}, writes {}, reads {}, atomics {}, received {}, served {}",
          getpid(), text(totals.sends), text(totals.writes), text(totals.reads),
          text(totals.atomics), text(totals.received), text(totals.served));
} catch (const std::bad_alloc&) {  // Then there is no memory for a message either.
}

}  // namespace weft::runtime
