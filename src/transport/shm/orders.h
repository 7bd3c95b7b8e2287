// What the `weft` command asks of a running process. Its progress thread obeys.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "broker/client/directory.h"
#include "os/clock.h"

namespace weft::shm {

struct Order {
  // A fault has an order of its own too, so that a stopped process meets it even if it is mended
  // since.
  enum class Kind : uint32_t {
    kReloadTopology,
    kTakePortDown,
    kRemoveDevice,
    kFailQp,
    kPublishDepths
  };
  Kind kind{};
  uint32_t qpn = 0;
};

// Gives every node the order, and waits until they have obeyed or died, or until `deadline`.
// Returns the pids of those that have yet to, as a stopped process will when it goes on.
std::vector<int32_t> give_order(std::span<const broker::NodeCard> nodes, Order order,
                                os::Time deadline);

// The giver waits until this is destroyed.
struct TakenOrder {
  Order order;
  std::vector<os::Fd> receipt;
};

std::optional<TakenOrder> take_order(const os::Fd& socket);

}  // namespace weft::shm
