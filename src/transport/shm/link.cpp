#include "transport/shm/link.h"

#include <cerrno>

#include "engine/lane.h"
#include "os/error.h"
#include "os/unix_socket.h"

namespace weft::shm {
namespace {

enum OfferFd : size_t { kOfferNodeMemory, kOfferWake, kOfferLinkMemory, kOfferLifeline, kOfferFds };

}  // namespace

std::optional<Link> offer_link(const os::Fd& inbox, LanePair lanes, int node_memory, int wake,
                               bool wide) {
  const os::Fd memory = os::create_shared_memory("weft-link", sizeof(LinkMemory));
  auto [ours, theirs] = os::make_socket_pair();
  Link link{os::Shared<LinkMemory>(memory), std::move(ours)};
  link.memory->offered_wide = wide;

  const std::array<int, kOfferFds> fds{node_memory, wake, memory.get(), theirs.get()};
  const int error =
      os::send_message(inbox.get(), std::as_bytes(std::span(&lanes, 1)), fds, os::Blocking::kNo);
  if (error == EPIPE || error == ECONNRESET) return std::nullopt;
  if (error != 0) os::fail(error, "cannot reach the peer's process: {}", os::describe_errno(error));
  return link;
}

std::optional<Offer> accept_link(const os::Fd& inbox) {
  LanePair lanes{};
  os::ReceivedMessage offer = os::receive_message(
      inbox.get(), std::as_writable_bytes(std::span(&lanes, 1)), os::Blocking::kNo);
  if (offer.error == EAGAIN) return std::nullopt;
  if (offer.error != 0) os::fail(offer.error, "{}", os::describe_errno(offer.error));
  if (offer.size != sizeof lanes || offer.fds.size() != kOfferFds ||
      std::max(lanes.from, lanes.to) >= engine::kMaxLanes)
    os::fail(EPROTO, "a malformed offer");

  return Offer{lanes, std::move(offer.fds[kOfferNodeMemory]), std::move(offer.fds[kOfferWake]),
               Link{os::Shared<LinkMemory>(offer.fds[kOfferLinkMemory]),
                    std::move(offer.fds[kOfferLifeline])}};
}

}  // namespace weft::shm
