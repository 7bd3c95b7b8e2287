#include "support/device.h"

#include <netinet/in.h>

#include <memory>

#include "support/objects.h"

namespace weft::test {
namespace {

auto list_devices() {
  return std::unique_ptr<ibv_device*[], decltype(&ibv_free_device_list)>(
      ibv_get_device_list(nullptr), ibv_free_device_list);
}

}  // namespace

std::string device_name() {
  const auto devices = list_devices();
  return devices && devices[0] != nullptr ? ibv_get_device_name(devices[0]) : "";
}

ibv_context* open_device(Here here) {
  const auto devices = list_devices();
  if (!devices || devices[0] == nullptr) abandon("there is no device", here);
  return own(ibv_open_device(devices[0]), here);
}

ibv_device_attr limits_of(ibv_context* context) {
  ibv_device_attr limits{};
  must(ibv_query_device(context, &limits));
  return limits;
}

ibv_port_attr port_of(ibv_context* context) {
  ibv_port_attr port{};
  must(ibv_query_port(context, kPort, &port));
  return port;
}

bool Gid::is_ipv4() const { return IN6_IS_ADDR_V4MAPPED(&value); }
bool Gid::is_link_local() const { return IN6_IS_ADDR_LINKLOCAL(&value); }

Gid usable_gid(ibv_context* context) {
  for (Gid gid{};; ++gid.index) {
    must(ibv_query_gid(context, kPort, gid.index, &gid.value));
    if (!gid.is_link_local()) return gid;
  }
}

ibv_ah_attr path_between(const Gid& source, const ibv_gid& destination) {
  return {.grh = {.dgid = destination, .sgid_index = source.index, .hop_limit = 64},
          .is_global = 1,
          .port_num = kPort};
}

}  // namespace weft::test
