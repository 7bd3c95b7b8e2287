// The device under test: the first one listed.
#pragma once

#include <infiniband/verbs.h>

#include <string>

#include "support/check.h"

namespace weft::test {

inline constexpr uint8_t kPort = 1;

// Empty if there is no device.
std::string device_name();

ibv_context* open_device(Here here = {});
ibv_device_attr limits_of(ibv_context* context);
ibv_port_attr port_of(ibv_context* context);

struct Gid {
  ibv_gid value;
  uint8_t index;

  bool is_ipv4() const;
  bool is_link_local() const;
};

// GID 0, or the first after it if that is link-local, which Soft-RoCE cannot reach itself by.
Gid usable_gid(ibv_context* context);

// The way from `source` to `destination`.
ibv_ah_attr path_between(const Gid& source, const ibv_gid& destination);

}  // namespace weft::test
