#include "transport/shm/transport.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "os/log.h"
#include "os/random.h"
#include "os/thread.h"
#include "os/unix_socket.h"

namespace weft::shm {

Publication::Publication(bool direct_access, bool adopt_memory)
    : id_(broker::NodeId{os::unpredictable_number()}),
      direct_access_(direct_access),
      memory_fd_(os::create_shared_memory("weft-node", sizeof(NodeMemory))),
      memory_(memory_fd_),
      inbox_(os::make_socket_pair()),
      orders_(os::make_socket_pair()),
      arena_(os::create_shared_memory("weft-arena",
                                      direct_access && adopt_memory ? sizeof(Arena) : 0)) {
  wake_.fd().close_on_fork();
  memory_->id = id_;
  memory_->pid = getpid();
  memory_->adopts_memory = direct_access && adopt_memory;
  memory_->id_address = reinterpret_cast<uintptr_t>(&id_);
  if (direct_access) address_space_ = os::Fd(open("/proc/self/mem", O_RDWR | O_CLOEXEC));
  if (address_space_) address_space_.close_on_fork();
}

std::vector<int> Publication::card_fds() const {
  std::vector<int> fds{memory_fd_.get(), wake_.get(), inbox_.second.get(), orders_.second.get(),
                       arena_.get()};
  if (address_space_) fds.push_back(address_space_.get());
  return fds;
}

Transport::Transport(const Publication& self, engine::Device& device, broker::Directory& directory,
                     const std::string& capture_file, os::Poller& poller, uint64_t tag)
    : self_(self),
      device_(device),
      directory_(directory),
      shared_regions_(self.memory().shared_files) {
  share_.direct_access = self.direct_access_;
  if (!capture_file.empty()) capture_.emplace(capture_file);
  if (self.memory().adopts_memory) {
    adopter_.emplace(self.arena_, self.memory().adopted,
                     [this](const auto& body) { with_peers_stopped(body); });
  }
  watched_.add(self.inbox_.first.get(), 0);
  poller.add(watched_.fd(), tag);
}

std::unique_ptr<Tap> Transport::make_tap(net::Direction requests) {
  return capture_ ? std::make_unique<Tap>(device_, *capture_, requests) : nullptr;
}

// ---- Finding peers.

Peer* Transport::find_peer(broker::NodeId id) const {
  const auto found = std::find_if(peers_.begin(), peers_.end(),
                                  [id](const auto& peer) { return peer->memory().id == id; });
  return found != peers_.end() ? found->get() : nullptr;
}

Peer& Transport::add_peer(const os::Fd& node_memory, os::Fd wake, broker::NodeId id) {
  if (Peer* known = find_peer(id)) return *known;
  Peer& peer = *peers_.emplace_back(
      std::make_unique<Peer>(device_, node_memory, std::move(wake), id == self_.id()));
  if (peer.is_self()) self_peer_ = &peer;
  return peer;
}

Peer* Transport::reach_owner_of(uint32_t qpn) {
  const uint32_t block = qpn / broker::kQpnsPerBlock;
  if (const auto known = owners_of_blocks_.find(block); known != owners_of_blocks_.end()) {
    return known->second;
  }
  const os::NoCancellation no_cancellation;
  Peer* const peer = reach(directory_.find_owner(block));
  if (peer != nullptr) owners_of_blocks_[block] = peer;
  return peer;
}

Peer* Transport::reach(std::optional<broker::NodeCard> card) {
  if (!card || card->fds.size() <= kCardArena) return nullptr;
  if (Peer* known = find_peer(card->id); known != nullptr && known->outbound) return known;

  std::vector<os::Fd>& fds = card->fds;
  fds.resize(kCardAddressSpace + 1);
  std::optional<Link> link =
      offer_link(fds[kCardInbox], self_.id(), self_.memory_fd_.get(), self_.wake_.get());
  if (!link) return nullptr;
  Peer& peer = add_peer(fds[kCardMemory], std::move(fds[kCardWake]), card->id);
  watched_.add(link->lifeline.get(), reinterpret_cast<uintptr_t>(&peer), EPOLLRDHUP);
  peer.outbound =
      std::make_unique<Outbound>(peer.memory(), std::move(*link), fds[kCardArena],
                                 std::move(fds[kCardAddressSpace]), make_tap(net::Direction::kOut));
  if (peer.is_self()) accept_links();
  return &peer;
}

void Transport::accept_links() {
  try {
    while (auto offer = accept_link(self_.inbox_.first)) {
      auto& [initiator, link] = *offer;
      Peer& peer = add_peer(initiator.node_memory, std::move(initiator.wake), initiator.id);
      // A second link means that the peer has given up the first.
      if (peer.inbound) watched_.remove(peer.inbound->link().lifeline.get());
      watched_.add(link.lifeline.get(), reinterpret_cast<uintptr_t>(&peer), EPOLLRDHUP);
      peer.inbound =
          std::make_unique<RequestServer>(device_, std::move(link), make_tap(net::Direction::kIn));
      peer.inbound->link().memory->direct_allowed = allows_direct_access(peer);
    }
  } catch (const os::Error& error) {
    os::log(os::LogLevel::kError,
            "cannot accept a link from another process, whose QPs will time out: {}", error.what());
  }
}

void Transport::on_readable() {
  std::vector<Peer*> dead;
  for (const epoll_event& event : watched_.wait(os::Time{})) {
    auto* const peer = reinterpret_cast<Peer*>(event.data.u64);
    if (peer == nullptr) {
      accept_links();
    } else if (std::find(dead.begin(), dead.end(), peer) == dead.end()) {
      dead.push_back(peer);
    }
  }
  for (Peer* peer : dead) on_hang_up(*peer);
}

// A process that lacked the memory to finish making a link closes it, and lives on.
void Transport::on_hang_up(Peer& peer) {
  accept_links();  // It may have sent and died before we took its link, or have made another.
  if (peer.outbound && os::peer_has_closed(peer.outbound->link.lifeline.get())) return bury(peer);
  if (!peer.inbound || !os::peer_has_closed(peer.inbound->link().lifeline.get())) return;
  if (!peer.outbound || !peer.memory().life.alive()) return bury(peer);
  watched_.remove(peer.inbound->link().lifeline.get());
  peer.inbound.reset();
}

void Transport::bury(Peer& peer) {
  while (peer.progress().worked) {
  }
  std::erase_if(owners_of_blocks_, [&](const auto& entry) { return entry.second == &peer; });
  if (peer.inbound) watched_.remove(peer.inbound->link().lifeline.get());
  if (peer.outbound) watched_.remove(peer.outbound->link.lifeline.get());
  if (&peer == self_peer_) self_peer_ = nullptr;

  const auto place = std::find_if(peers_.begin(), peers_.end(),
                                  [&](const auto& known) { return known.get() == &peer; });
  const std::unique_ptr<Peer> departed = std::move(*place);
  peers_.erase(place);
  for (Connection* connection : departed->connections) connection->on_peer_death();
  if (!departed->outbound) return;
  for (const uint32_t qpn : departed->outbound->stalled_qpns) {
    if (engine::QueuePair* qp = device_.qps().find(qpn)) qp->transmit();
  }
}

// ---- Sending.

std::unique_ptr<engine::Connection> Transport::connect(engine::QueuePair& qp) {
  return std::make_unique<Connection>(qp, reach_owner_of(qp.attributes().dest_qp_num), share_);
}

bool Transport::send_datagram(const engine::Datagram& datagram) {
  try {
    const std::vector<Peer*>& receivers = receivers_of(datagram.target);
    for (Peer* peer : receivers) {
      if (peer->has_room_for(datagram)) continue;
      datagram_deadline_ = std::min(datagram_deadline_, peer->datagram_deadline());
      return false;
    }
    for (Peer* peer : receivers) peer->send(datagram);
  } catch (const os::Error& error) {
    os::log(os::LogLevel::kError, "a UD message to QP {:#x} was dropped: {}", datagram.target.qpn,
            error.what());
  }
  return true;
}

const std::vector<Peer*>& Transport::receivers_of(const engine::DatagramTarget& target) {
  receivers_.clear();
  if (!target.path.destination.is_multicast()) {
    if (Peer* peer = reach_owner_of(target.qpn)) receivers_.push_back(peer);
    return receivers_;
  }
  const os::NoCancellation no_cancellation;
  for (const broker::NodeId id : directory_.multicast_members(target.path.destination)) {
    Peer* peer = find_peer(id);
    if (peer == nullptr || !peer->outbound) peer = reach(directory_.find_node(id));
    if (peer != nullptr) receivers_.push_back(peer);
  }
  return receivers_;
}

engine::ExposedPages Transport::expose_pages(uint64_t address, uint64_t length) {
  if (!self_.direct_access_) return {};
  if (std::shared_ptr<void> lease = adopter_ ? adopter_->adopt(address, length) : nullptr)
    return {std::move(lease)};
  return shared_regions_.publish(address, length);
}

void Transport::prepare_for_fork() {
  if (adopter_) adopter_->give_back_all();
}

void Transport::with_peers_stopped(const std::function<void()>& body) {
  for (const auto& peer : peers_) {
    if (peer->inbound) stop_direct_access(peer->inbound->link());
  }
  body();
  for (const auto& peer : peers_) {
    if (peer->inbound) peer->inbound->link().memory->direct_allowed = allows_direct_access(*peer);
  }
}

void Transport::await_key_users(uint32_t key) {
  for (const auto& peer : peers_) {
    if (peer->inbound) await_key_user(peer->inbound->link(), key);
  }
}

void Transport::await_qp_users(uint32_t qpn) {
  for (const auto& peer : peers_) {
    if (peer->inbound) await_qp_user(peer->inbound->link(), qpn);
  }
}

// ---- Progress.

transport::Activity Transport::progress() {
  transport::Activity activity;
  // By index: a QP that resumes may reach a new peer.
  for (size_t i = 0; i < peers_.size(); ++i) activity |= peers_[i]->progress();
  if (next_deadline() != os::kNever) activity.worked |= run_timers();
  return activity;
}

os::Time Transport::next_deadline() const {
  return share_.timers.empty() ? datagram_deadline_
                               : std::min(datagram_deadline_, share_.timers.begin()->first);
}

bool Transport::run_timers() {
  const os::Time now = os::now();
  if (next_deadline() > now) return false;
  while (!share_.timers.empty() && share_.timers.begin()->first <= now) {
    share_.timers.begin()->second->on_timer();
  }
  if (datagram_deadline_ <= now) {
    datagram_deadline_ = os::kNever;
    for (size_t i = 0; i < peers_.size(); ++i) {
      if (peers_[i]->datagram_deadline() <= now) peers_[i]->expire_datagrams();
      datagram_deadline_ = std::min(datagram_deadline_, peers_[i]->datagram_deadline());
    }
  }
  return true;
}

}  // namespace weft::shm
