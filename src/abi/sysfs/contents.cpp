#include "abi/sysfs/contents.h"

#include <net/if.h>

#include <array>
#include <memory>
#include <span>

#include "os/address.h"
#include "os/error.h"

namespace weft::sysfs {
namespace {

constexpr uint8_t kPort = 1;

// As in fe80:0000:0000:0001.
std::string colon_hex(std::span<const std::byte> bytes) {
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i) {
    text += os::format("{}{:02x}", i > 0 && i % 2 == 0 ? ":" : "", static_cast<int>(bytes[i]));
  }
  return text;
}

template <class Value>
std::string colon_hex_line(const Value& value) {
  return colon_hex(std::as_bytes(std::span(&value, 1))) + "\n";
}

std::string interface_name(const ibv_gid_entry& entry) {
  std::array<char, IF_NAMESIZE> name{};
  return if_indextoname(entry.ndev_ifindex, name.data()) != nullptr ? name.data() : "";
}

// DAPL's registry, which `weft run` names in DAT_OVERRIDE. Programs' default adapter names are
// listed too, so that they need no option.
std::string dapl_registry(const std::string& device, const ibv_gid& gid) {
  const auto line = [](const std::string& adapter, const char* library, const std::string& where) {
    return os::format("{} u2.0 nonthreadsafe default {} dapl.2.0 \"{}\" \"\"\n", adapter, library,
                      where);
  };
  const std::string address = os::IpAddress::from_bytes(gid.raw).to_string() + " 0";
  return line("ofa-v2-" + device + "-cma", "libdaplofa.so.2", address) +
         line("ofa-v2-" + device + "-scm", "libdaploscm.so.2", os::format("{} {}", device, kPort)) +
         line("ibnic0v2", "libdaplofa.so.2", address) +
         line("ofa-v2-mlx4_0-1u", "libdaplofa.so.2", address);
}

void describe_gids(ibv_context* context, int table_length, Files& files) {
  for (int index = 0; index < table_length; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context, kPort, index, &entry, 0) != 0) continue;
    files[os::format("ports/1/gids/{}", index)] = colon_hex_line(entry.gid);
    files[os::format("ports/1/gid_attrs/types/{}", index)] =
        entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2\n" : "IB/RoCE v1\n";
    if (index == 0) files["dat.conf"] = dapl_registry(context->device->name, entry.gid);

    const std::string interface = interface_name(entry);
    if (interface.empty()) continue;
    files[os::format("ports/1/gid_attrs/ndevs/{}", index)] = interface + "\n";
    if (index == 0) files["device/net/" + interface + "/"] = "";
  }
}

}  // namespace

Files describe_device(ibv_device* device) {
  const std::unique_ptr<ibv_context, decltype(&ibv_close_device)> context(ibv_open_device(device),
                                                                          ibv_close_device);
  ibv_device_attr adapter{};
  ibv_port_attr port{};
  if (!context || ibv_query_device(context.get(), &adapter) != 0 ||
      ibv_query_port(context.get(), kPort, &port) != 0) {
    os::fail_with_errno("query the device");
  }

  const bool up = port.state == IBV_PORT_ACTIVE;
  Files files{
      {"device/numa_node", "-1\n"},
      {"fw_ver", os::format("{}\n", static_cast<const char*>(adapter.fw_ver))},
      {"node_guid", colon_hex_line(adapter.node_guid)},
      {"node_type", "1: CA\n"},
      {"sys_image_guid", colon_hex_line(adapter.sys_image_guid)},
      {"ports/1/lid", os::format("{:#x}\n", port.lid)},
      {"ports/1/link_layer", "Ethernet\n"},
      {"ports/1/phys_state", up ? "5: LinkUp\n" : "3: Disabled\n"},
      {"ports/1/state", up ? "4: ACTIVE\n" : "1: DOWN\n"},
  };
  describe_gids(context.get(), port.gid_tbl_len, files);
  return files;
}

}  // namespace weft::sysfs
