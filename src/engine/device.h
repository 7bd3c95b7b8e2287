// One process's share of the adapter. Contexts, and the objects in them, are opened on it.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "engine/host.h"
#include "engine/lane.h"
#include "engine/memory/keys.h"
#include "engine/object.h"
#include "engine/port.h"
#include "engine/qp/numbers.h"
#include "engine/tables.h"
#include "fabric/fault_plan.h"

namespace weft::engine {

struct Auditor;
class Context;
class SharedReceiveQueue;
class XrcDomain;

class Device {
 public:
  // `tables` must be all zeros, and outlive the device.
  Device(Host& host, Lane& first_lane, Tables& tables, Port port);

  Host& host() const { return host_; }
  // Where objects start out.
  Lane& first_lane() const { return first_lane_; }
  Port& port() { return port_; }
  KeyTable& keys() { return keys_; }
  QpNumbers& qps() { return qps_; }

  // A nonzero number that no other object of this device has had.
  uint32_t new_handle() { return ++last_handle_; }

  // Attaching twice is the same as attaching once.
  void attach_multicast(QueuePair& qp, const os::IpAddress& group);
  void detach_multicast(QueuePair& qp, const os::IpAddress& group);
  std::vector<QueuePair*> attached_to(const os::IpAddress& group) const;
  // For a QP that goes away with its context.
  void detach_everywhere(QueuePair& qp);

  // Gives each context an event of the port.
  void announce(ibv_event_type event);

  // ---- Testing aids. The data path pays one untaken branch for each that is off.
  Auditor* auditor = nullptr;  // Set before the first context opens, or never.
  Pacing* pacing = nullptr;
  bool screens_datagrams = false;  // See Host::screen().
  std::vector<fabric::CompletionFault> completion_faults;
  uint64_t completions_counted = 0;

  std::atomic<uint32_t> qkey_violations{0};

  struct Quotas {
    Quota qps{"QPs", kMaxQps};
    Quota regions{"memory regions", kMaxRegions};
    Quota windows{"memory windows", kMaxWindows};
    Quota cqs{"CQs", kMaxCqs};
    Quota srqs{"SRQs", kMaxSrqs};
    Quota domains{"protection domains", kMaxDomains};
    Quota address_handles{"address handles", kMaxAddressHandles};
    Quota device_memory{"bytes of device memory", kDeviceMemoryBytes};
  } quotas;

  // Those objects add and remove themselves.
  std::unordered_map<uint32_t, SharedReceiveQueue*> xrc_srqs;
  std::vector<XrcDomain*> xrc_domains;
  std::vector<Context*> contexts;

 private:
  Host& host_;
  Lane& first_lane_;
  Port port_;
  KeyTable keys_;
  QpNumbers qps_;
  uint32_t last_handle_ = 0;
  std::map<os::IpAddress, std::vector<Use<QueuePair>>> multicast_groups_;
};

}  // namespace weft::engine
