#include "broker/client/directory.h"

#include <set>

#include "broker/client/member.h"
#include "broker/client/survey.h"

namespace weft::broker {

struct Directory::State {
  State(NodeId self, std::span<const int> fds, os::Poller& poller, uint64_t tag)
      : holdings{.node = self},
        fds(fds.begin(), fds.end()),
        poller(poller),
        tag(tag),
        member({.restore = [this](Link& link, Roll& roll) { restore(link, roll); },
                .forget = [this](Link& link) { this->poller.remove(link.socket()); }}) {}

  void restore(Link& link, Roll& roll) {
    for (const uint32_t block : holdings.qpn_blocks) roll.hold_qpn_block(block);
    link.call(holdings, fds);
    for (const os::IpAddress& group : groups) link.post(ChangeMembership{group, true});
    poller.add(link.socket(), tag, EPOLLRDHUP);
  }

  std::optional<NodeCard> find(const FindNode& query) {
    std::optional<NodeCard> card;
    member.with_link([&](Link& link) { card = fetch_node_card(link, query); });
    return card;
  }

  RegisterNode holdings;
  std::set<os::IpAddress> groups;
  std::vector<int> fds;
  os::Poller& poller;
  uint64_t tag;
  Member member;
};

Directory::Directory(NodeId self, std::span<const int> fds, os::Poller& poller, uint64_t tag)
    : state_(std::make_unique<State>(self, fds, poller, tag)) {
  state_->member.with_link([](Link&) {});
}

Directory::~Directory() = default;

const NetworkSeat& Directory::join_network(const net::Settings& settings) {
  return state_->member.join_network(settings, /*wants_slot=*/true);
}

uint32_t Directory::allocate_qpn_block() {
  const uint32_t block = state_->member.call(AllocateQpnBlock{});
  state_->member.roll().hold_qpn_block(block);
  state_->holdings.qpn_blocks.push_back(block);
  return block;
}

std::optional<NodeCard> Directory::find_owner(uint32_t qpn_block) {
  return state_->find({FindNode::By::kQpnBlock, qpn_block});
}

std::optional<NodeCard> Directory::find_owner_briefly(uint32_t qpn_block) {
  std::optional<NodeCard> card;
  state_->member.with_link_briefly([&](Link& link) {
    card = fetch_node_card(link, {FindNode::By::kQpnBlock, qpn_block});
  });
  return card;
}

std::optional<NodeCard> Directory::find_node(NodeId node) {
  return state_->find({FindNode::By::kId, static_cast<uint64_t>(node)});
}

void Directory::join_multicast(const os::IpAddress& group) {
  state_->member.call(ChangeMembership{group, true});
  state_->groups.insert(group);
}

void Directory::leave_multicast(const os::IpAddress& group) {
  state_->groups.erase(group);
  state_->member.call(ChangeMembership{group, false});
}

std::vector<NodeId> Directory::multicast_members(const os::IpAddress& group) {
  return state_->member.call(ListMembers{group});
}

void Directory::on_readable() { state_->member.revive(); }

}  // namespace weft::broker
