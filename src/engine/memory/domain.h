// Protection domains.
#pragma once

#include "engine/context.h"

namespace weft::engine {

class ThreadDomain : public Object, public ibv_td {
 public:
  explicit ThreadDomain(Context& owner) : ibv_td{&owner.context} {}
};

class ProtectionDomain : public Object, public ibv_pd {
 public:
  explicit ProtectionDomain(Context& owner)
      : ibv_pd{&owner.context, owner.device().new_handle()},
        share_(owner.device().quotas.domains),
        id_(handle) {}

  // A parent domain: another name for `base`, which protects the same objects.
  ProtectionDomain(Context& owner, ProtectionDomain& base, ThreadDomain* threads)
      : ibv_pd{&owner.context, base.handle},
        share_(owner.device().quotas.domains),
        id_(base.id_),
        base_(&base),
        threads_(threads) {}

  uint32_t id() const { return id_; }

 private:
  Quota::Share share_;
  uint32_t id_;
  Use<ProtectionDomain> base_;
  Use<ThreadDomain> threads_;
};

}  // namespace weft::engine
