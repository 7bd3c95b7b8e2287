#include "transport/shm/link.h"

#include <cerrno>

#include "os/error.h"
#include "os/unix_socket.h"

namespace weft::shm {
namespace {

enum OfferFd : size_t { kOfferNodeMemory, kOfferWake, kOfferLinkMemory, kOfferLifeline, kOfferFds };

}  // namespace

std::optional<Link> offer_link(const os::Fd& inbox, broker::NodeId self, int node_memory,
                               int wake) {
  const os::Fd memory = os::create_shared_memory("weft-link", sizeof(LinkMemory));
  auto [ours, theirs] = os::make_socket_pair();
  Link link{os::Shared<LinkMemory>(memory), std::move(ours)};

  const std::array<int, kOfferFds> fds{node_memory, wake, memory.get(), theirs.get()};
  const int error =
      os::send_message(inbox.get(), std::as_bytes(std::span(&self, 1)), fds, os::Blocking::kNo);
  if (error == EPIPE || error == ECONNRESET) return std::nullopt;
  if (error != 0) os::fail(error, "cannot reach the peer's process: {}", os::describe_errno(error));
  return link;
}

std::optional<std::pair<Initiator, Link>> accept_link(const os::Fd& inbox) {
  broker::NodeId id{};
  os::ReceivedMessage offer = os::receive_message(
      inbox.get(), std::as_writable_bytes(std::span(&id, 1)), os::Blocking::kNo);
  if (offer.error == EAGAIN) return std::nullopt;
  if (offer.error != 0) os::fail(offer.error, "{}", os::describe_errno(offer.error));
  if (offer.size != sizeof id || offer.fds.size() != kOfferFds)
    os::fail(EPROTO, "a malformed offer");

  return std::pair{
      Initiator{id, std::move(offer.fds[kOfferNodeMemory]), std::move(offer.fds[kOfferWake])},
      Link{os::Shared<LinkMemory>(offer.fds[kOfferLinkMemory]),
           std::move(offer.fds[kOfferLifeline])}};
}

}  // namespace weft::shm
