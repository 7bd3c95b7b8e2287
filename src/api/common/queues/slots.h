// What is remembered of each posted work request. The device gets the slot's address as the wr_id,
// since a failed completion says neither what kind of request it ends nor on which queue.
#pragma once

#include <weft/status.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <memory>

namespace weft::api {

class QueuePair;
class SharedQueue;
class SlotRing;

enum class Operation : uint8_t {
  kReceive,
  kSend,
  kBind,
  kInvalidate,
  kRead,
  kWrite,
  kCompareExchange,
  kFetchAdd,
  kUnreported,  // Posted for our own purposes.
};

struct Slot {
  uint64_t context;
  SlotRing* ring;       // Null for a shared queue's slot.
  SharedQueue* shared;  // Valid only then.
  uint32_t sequence;
  Operation operation;
};

// The slots of a queue whose requests finish in order. A completion frees its own slot, and those
// of the silent requests before it. One thread at a time may post, while another retires.
class SlotRing {
 public:
  SlotRing(QueuePair& owner, uint32_t depth)
      : owner_(owner),
        depth_(depth),
        mask_(std::bit_ceil(depth) - 1),
        slots_(std::make_unique_for_overwrite<Slot[]>(mask_ + 1)) {}

  QueuePair& owner() const { return owner_; }
  uint32_t room() const { return depth_ - (posted_ - retired_.load(std::memory_order_acquire)); }

  // Returns the wr_id. The slot is taken only by commit(), once the device has the request.
  uint64_t prepare(uint64_t context, Operation operation) {
    Slot& slot = slots_[posted_ & mask_];
    slot = {context, this, nullptr, posted_, operation};
    return reinterpret_cast<uintptr_t>(&slot);
  }
  void commit() { ++posted_; }
  uint32_t posted() const { return posted_; }

  void retire(const Slot& slot) { retired_.store(slot.sequence + 1, std::memory_order_release); }
  void retire_all() { retired_ = posted_; }
  // Whether every request had finished that was posted when posted() returned `mark`.
  bool has_retired(uint32_t mark) const { return mark - retired_ - 1 >= depth_; }

 private:
  QueuePair& owner_;
  const uint32_t depth_;
  const uint32_t mask_;
  const std::unique_ptr<Slot[]> slots_;
  uint32_t posted_ = 0;
  std::atomic<uint32_t> retired_ = 0;
};

inline HRESULT status_of_post_error(int code) {
  if (code == EIO || code == -EIO) return STATUS_DEVICE_REMOVED;
  return code == ENOMEM || code == -ENOMEM ? STATUS_NO_MORE_ENTRIES : STATUS_INVALID_PARAMETER;
}

}  // namespace weft::api
