#include "transport/shm/orders.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>

#include "os/unix_socket.h"
#include "transport/shm/node_memory.h"

namespace weft::shm {
namespace {

bool has_unread_orders(const os::Fd& socket) {
  int bytes = 0;
  return ioctl(socket.get(), SIOCOUTQ, &bytes) == 0 && bytes != 0;
}

bool closes_by(const os::Fd& receipt, os::Time deadline) {
  pollfd closed{receipt.get(), POLLIN, 0};
  int ready = 0;
  do {
    const timespec left = os::to_timespec(std::max(deadline - os::now(), os::Duration::zero()));
    ready = ppoll(&closed, 1, &left, nullptr);
  } while (ready < 0 && errno == EINTR);
  return ready > 0;
}

}  // namespace

std::vector<int32_t> give_order(std::span<const broker::NodeCard> nodes, Order order,
                                os::Time deadline) {
  std::vector<int32_t> late;
  std::vector<std::pair<const broker::NodeCard*, os::Fd>> receipts;
  for (const broker::NodeCard& node : nodes) {
    if (node.fds.size() <= kCardOrders) continue;
    const os::Fd& socket = node.fds[kCardOrders];
    // These come often, and must not fill a stopped process's socket.
    if (order.kind == Order::Kind::kPublishDepths && has_unread_orders(socket)) continue;
    auto [ours, theirs] = os::make_socket_pair();
    const int error = os::send_message(socket.get(), std::as_bytes(std::span(&order, 1)),
                                       std::array{theirs.get()}, os::Blocking::kNo);
    if (error == 0) receipts.emplace_back(&node, std::move(ours));
    if (error == EAGAIN) late.push_back(node.pid);
  }
  for (const auto& [node, receipt] : receipts) {
    if (!closes_by(receipt, deadline)) late.push_back(node->pid);
  }
  return late;
}

std::optional<TakenOrder> take_order(const os::Fd& socket) {
  Order order;
  os::ReceivedMessage message = os::receive_message(
      socket.get(), std::as_writable_bytes(std::span(&order, 1)), os::Blocking::kNo);
  if (message.size != sizeof order) return std::nullopt;
  return TakenOrder{order, std::move(message.fds)};
}

}  // namespace weft::shm
