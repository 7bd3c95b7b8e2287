// A loaded pair of libibverbs and librdmacm: the system's, or weft's own.
#pragma once

#include <infiniband/verbs.h>

#include <clocale>
#include <memory>
#include <string>
#include <vector>

namespace weft::api {

// iWARP devices make their connections in another way, which the APIs here do not follow.
inline bool is_supported(const ibv_device& device) {
  return device.transport_type == IBV_TRANSPORT_IB;
}

class Libraries {
 public:
  // Both throw os::Error with the reason.
  static Libraries load_system();
  static Libraries load_soft();

  // Whether weft's own pair is in the process already, as it is under `weft run`.
  static bool soft_is_preloaded();

  // Null if neither library has it.
  void* symbol(const char* name) const;
  std::string verbs_path() const;
  // Of the supported ones.
  std::vector<std::string> device_names() const;

  // Only one pair can have the standard names, so a second one lives in a linker namespace with its
  // own C library. Calls into it go between these two, which do nothing for an ordinary pair.
  void before_call() const;
  void after_call() const;

 private:
  struct Unload {
    void operator()(void* library) const;
  };
  using Library = std::unique_ptr<void, Unload>;

  Libraries(const std::string& folder, bool isolated);

  Library verbs_;
  Library cm_;
  int* (*isolated_errno_)() = nullptr;
  locale_t (*isolated_uselocale_)(locale_t) = nullptr;
};

}  // namespace weft::api
