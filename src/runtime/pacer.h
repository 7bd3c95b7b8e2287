// Transmit caps. A request is held back for the time that its bytes would take at the cap, on a
// wire that the partition's processes share. So its completion is never early, on any transport.
#pragma once

#include <set>
#include <unordered_set>

#include "engine/qp/queue_pair.h"
#include "runtime/cluster.h"

namespace weft::runtime {

class Pacer final : public engine::Pacing {
 public:
  Pacer(engine::Device& device, Cluster& cluster) : device_(device), cluster_(cluster) {}

  void admit(engine::QueuePair& qp) override;

  os::Time next_deadline() const { return turns_.empty() ? os::kNever : turns_.begin()->first; }
  // Lets go what is due. Returns whether anything was.
  bool run();

 private:
  // Releases requests up to the first whose turn, from `earliest` on, has yet to come.
  void take_turns(engine::QueuePair& qp, os::Time earliest, os::Time now);
  const fabric::Partition* transmitter_of(const engine::QueuePair& qp,
                                          const engine::SendRequest& request) const;

  engine::Device& device_;
  Cluster& cluster_;
  // Only a QP's next request has a turn, so that QPs share the cap evenly.
  std::set<std::pair<os::Time, uint32_t>> turns_;
  std::unordered_set<uint32_t> waiting_qpns_;
};

}  // namespace weft::runtime
