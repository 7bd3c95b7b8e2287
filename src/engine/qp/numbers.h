// QP numbers: handing them out, and finding a QP by its number.
#pragma once

#include <deque>
#include <vector>

#include "engine/host.h"
#include "engine/tables.h"

namespace weft::engine {

class QpNumbers {
 public:
  QpNumbers(Host& host, QpRecords& records) : host_(host), records_(records) {}

  QueuePair* find(uint32_t qpn) const {
    const uint32_t slot = records_.slot_of(qpn);
    return slot < qps_.size() ? qps_[slot] : nullptr;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (QueuePair* qp : qps_) {
      if (qp != nullptr) visit(*qp);
    }
  }

  // A number and its published record, held for as long as this object lives.
  class Lease {
   public:
    Lease(QpNumbers& numbers, QueuePair& qp);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    uint32_t qpn() const { return qpn_; }
    QpRecord& record() const { return record_; }
    void publish_lane(uint8_t index) const;

   private:
    QpNumbers& numbers_;
    uint32_t qpn_;
    QpRecord& record_;
  };

 private:
  uint32_t take_number();

  Host& host_;
  QpRecords& records_;
  std::vector<QueuePair*> qps_;  // By slot.
  // Oldest first, so that a destroyed QP's number stays dead for as long as can be.
  std::deque<uint32_t> free_numbers_;
};

}  // namespace weft::engine
