// Where a fabric's broker is found: two files in a directory that belongs to the user.
#pragma once

#include <string>

#include "os/fd.h"

namespace weft::broker {

class FabricHome {
 public:
  // Throws if `fabric` is not a valid name. `directory` is absolute.
  FabricHome(std::string directory, std::string fabric);

  // From WEFT_RUNTIME_DIR and WEFT_FABRIC. The default directory depends on nothing but the user,
  // so that every terminal, service and cron job finds the same one.
  static FabricHome from_environment();
  static std::string default_directory();

  const std::string& directory() const { return directory_; }
  const std::string& fabric() const { return fabric_; }
  std::string socket_name() const { return fabric_ + ".socket"; }
  std::string roll_name() const { return fabric_ + ".lock"; }

  // Both throw unless it is a real directory that only this user can change.
  os::Fd open_or_create() const;
  os::Fd open_if_present() const;

 private:
  std::string directory_;
  std::string fabric_;
};

}  // namespace weft::broker
