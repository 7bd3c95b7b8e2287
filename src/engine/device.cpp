#include "engine/device.h"

#include <algorithm>

#include "engine/qp/queue_pair.h"

namespace weft::engine {
namespace {

auto same_qp(const QueuePair& qp) {
  return [&qp](const Use<QueuePair>& member) { return member.get() == &qp; };
}

}  // namespace

Device::Device(Host& host, Lane& first_lane, Tables& tables, Port port)
    : host_(host),
      first_lane_(first_lane),
      port_(std::move(port)),
      keys_(host, tables.keys),
      qps_(host, tables.qps) {}

void Device::announce(ibv_event_type event) {
  for (Context* context : contexts) {
    if (!context->removed())
      context->async_events().push({nullptr, {{.port_num = kPortNumber}, event}});
  }
}

void Device::attach_multicast(QueuePair& qp, const os::IpAddress& group) {
  if (qp.type() != IBV_QPT_UD) os::fail(EINVAL, "only a UD QP can join a multicast group");
  if (!group.is_multicast()) os::fail(EINVAL, "{} is not a multicast GID", group.to_string());

  if (const auto found = multicast_groups_.find(group); found != multicast_groups_.end()) {
    std::vector<Use<QueuePair>>& members = found->second;
    if (std::any_of(members.begin(), members.end(), same_qp(qp))) return;
    if (members.size() == kMaxQpsPerMulticastGroup) {
      os::fail(ENOMEM, "a multicast group holds at most {} QPs", kMaxQpsPerMulticastGroup);
    }
    members.emplace_back(&qp);
    return;
  }

  if (multicast_groups_.size() == kMaxMulticastGroups) {
    os::fail(ENOMEM, "the device has at most {} multicast groups", kMaxMulticastGroups);
  }
  decltype(multicast_groups_) joined;
  joined[group].emplace_back(&qp);
  host_.join_multicast(group);
  multicast_groups_.merge(joined);
}

void Device::detach_multicast(QueuePair& qp, const os::IpAddress& group) {
  const auto found = multicast_groups_.find(group);
  if (found == multicast_groups_.end() || std::erase_if(found->second, same_qp(qp)) == 0) {
    os::fail(EINVAL, "QP {:#x} is not attached to {}", qp.number(), group.to_string());
  }
  if (found->second.empty()) {
    multicast_groups_.erase(found);
    host_.leave_multicast(group);
  }
}

std::vector<QueuePair*> Device::attached_to(const os::IpAddress& group) const {
  std::vector<QueuePair*> members;
  if (const auto found = multicast_groups_.find(group); found != multicast_groups_.end()) {
    for (const Use<QueuePair>& member : found->second) members.push_back(member.get());
  }
  return members;
}

void Device::detach_everywhere(QueuePair& qp) {
  std::vector<os::IpAddress> groups;
  for (const auto& [group, members] : multicast_groups_) {
    if (std::any_of(members.begin(), members.end(), same_qp(qp))) groups.push_back(group);
  }
  for (const os::IpAddress& group : groups) detach_multicast(qp, group);
}

}  // namespace weft::engine
