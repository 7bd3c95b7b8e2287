#include "broker/server/port_table.h"

#include <cerrno>

#include "os/error.h"
#include "os/random.h"

namespace weft::broker {
namespace {

// Linux's default range.
constexpr uint16_t kFirstChosenPort = 32768;
constexpr uint16_t kChosenPorts = 28232;

int conflict_between(const Binding& a, const Binding& b) {
  if (a.partition != b.partition || (a.shareable && b.shareable)) return 0;
  if (a.one_family && b.one_family && a.address.is_v4() != b.address.is_v4()) return 0;
  if (a.address.is_any() || b.address.is_any()) return EADDRNOTAVAIL;
  return a.address == b.address ? EADDRINUSE : 0;
}

}  // namespace

void PortTable::check(Owner owner, const Binding& binding) const {
  for (const Holder& holder : holders(binding.space, binding.port)) {
    const int code = holder.owner == owner ? 0 : conflict_between(binding, holder.binding);
    if (code != 0) {
      os::fail(code, "{} port {} is already bound, on {}", name_of(binding.space), binding.port,
               holder.binding.address.to_string());
    }
  }
}

uint16_t PortTable::choose_port(wire::PortSpace space) {
  if (next_choice_ == 0) next_choice_ = os::unpredictable_number() >> 1;
  for (unsigned tries = 0; tries < kChosenPorts; ++tries) {
    const auto port = static_cast<uint16_t>(kFirstChosenPort + next_choice_++ % kChosenPorts);
    if (!holders_.contains({space, port})) return port;
  }
  os::fail(EADDRNOTAVAIL, "all {} automatic {} ports are in use", kChosenPorts, name_of(space));
}

void PortTable::add(Owner owner, const Binding& binding) {
  holders_.insert({{binding.space, binding.port}, {owner, binding}});
}

void PortTable::remove(Owner owner, const Binding& binding) {
  const auto range = holders_.equal_range({binding.space, binding.port});
  for (auto entry = range.first; entry != range.second; ++entry) {
    if (entry->second.owner != owner) continue;
    holders_.erase(entry);
    return;
  }
}

std::vector<PortTable::Holder> PortTable::holders(wire::PortSpace space, uint16_t port) const {
  std::vector<Holder> found;
  const auto range = holders_.equal_range({space, port});
  for (auto entry = range.first; entry != range.second; ++entry) found.push_back(entry->second);
  return found;
}

bool covers(const Binding& binding, const os::IpAddress& destination) {
  if (!binding.address.is_any()) return binding.address == destination;
  return !binding.one_family || binding.address.is_v4() == destination.is_v4();
}

}  // namespace weft::broker
