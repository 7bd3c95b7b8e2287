#include "engine/qp/numbers.h"

#include <algorithm>
#include <cerrno>

#include "os/error.h"

namespace weft::engine {
namespace {

void move_count(os::Counter& from, os::Counter& to) { to.add(from.take()); }

void move_counts(QpCounters& from, QpCounters& to) {
  for (Traffic QpCounters::*kind :
       {&QpCounters::sends, &QpCounters::writes, &QpCounters::reads, &QpCounters::atomics,
        &QpCounters::received, &QpCounters::served}) {
    move_count((from.*kind).operations, (to.*kind).operations);
    move_count((from.*kind).bytes, (to.*kind).bytes);
  }
  move_count(from.retries, to.retries);
  move_count(from.rnr_retries, to.rnr_retries);
  move_count(from.errors, to.errors);
}

}  // namespace

uint32_t QpNumbers::take_number() {
  if (free_numbers_.empty()) {
    if (qps_.size() == kMaxQps) os::fail(ENOMEM, "every QP number is in use");
    const uint32_t first = host_.allocate_qpn_block();
    qps_.resize(qps_.size() + broker::kQpnsPerBlock);
    records_.places[first / broker::kQpnsPerBlock] =
        static_cast<uint16_t>(qps_.size() / broker::kQpnsPerBlock);
    for (uint32_t i = 0; i < broker::kQpnsPerBlock; ++i) free_numbers_.push_back(first + i);
  }
  const uint32_t qpn = free_numbers_.front();
  free_numbers_.pop_front();
  return qpn;
}

QpNumbers::Lease::Lease(QpNumbers& numbers, QueuePair& qp)
    : numbers_(numbers),
      qpn_(numbers.take_number()),
      record_(numbers.records_.slots[numbers.records_.slot_of(qpn_)]) {
  QpRecords& records = numbers.records_;
  const uint32_t slot = records.slot_of(qpn_);
  numbers.qps_[slot] = &qp;
  records.slots_in_use = std::max(records.slots_in_use.load(), slot + 1);
  publish_lane(0);
  record_.qpn = qpn_;
}

void QpNumbers::Lease::publish_lane(uint8_t index) const {
  numbers_.records_.lanes[numbers_.records_.slot_of(qpn_)] = index;
}

QpNumbers::Lease::~Lease() {
  record_.qpn = 0;
  move_counts(record_.counters, numbers_.records_.of_destroyed_qps);
  numbers_.qps_[numbers_.records_.slot_of(qpn_)] = nullptr;
  try {
    numbers_.free_numbers_.push_back(qpn_);
  } catch (const std::bad_alloc&) {  // The number is merely lost.
  }
}

}  // namespace weft::engine
