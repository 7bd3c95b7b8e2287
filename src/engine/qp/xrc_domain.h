// XRC domains: which SRQs a receiving XRC QP may deliver to.
#pragma once

#include <sys/types.h>

#include <optional>
#include <utility>

#include "engine/context.h"

namespace weft::engine {

// Openings of the same file are one domain, within this process.
class XrcDomain : public Object, public ibv_xrcd {
 public:
  XrcDomain(Context& owner, const ibv_xrcd_init_attr& request);
  ~XrcDomain() override;

  uint32_t id() const { return id_; }

 private:
  Device& device_;
  std::optional<std::pair<dev_t, ino_t>> file_;
  uint32_t id_;
};

}  // namespace weft::engine
