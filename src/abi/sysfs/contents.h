// What the device's folder in /sys says. All of it comes from the verbs, so the two always agree.
#pragma once

#include <infiniband/verbs.h>

#include <map>
#include <string>

namespace weft::sysfs {

// Texts by relative path. A path that ends in a slash is an empty folder.
using Files = std::map<std::string, std::string>;

// Throws os::Error.
Files describe_device(ibv_device* device);

}  // namespace weft::sysfs
