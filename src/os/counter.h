// A statistic with one writer at a time, which others may read at any moment.
#pragma once

#include <atomic>
#include <cstdint>

namespace weft::os {

class Counter {
 public:
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }
  // A load and a store: an atomic addition would stall the data path.
  void add(uint64_t amount) { value_.store(value() + amount, std::memory_order_relaxed); }
  uint64_t take() { return value_.exchange(0, std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_{0};
};

}  // namespace weft::os
