// A queue of records in shared memory, from one producer to one consumer.
//
// Headers go in fixed slots, each published by a stamp, so a short message costs the consumer one
// cache line. Longer payloads go in a circular data area, at places that both ends work out.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>

#include "engine/memory/buffers.h"
#include "os/cache_line.h"
#include "transport/shm/bulk_copy.h"
#include "transport/shm/record.h"

namespace weft::shm {

using os::kCacheLine;

inline constexpr uint32_t kRingSlots = 256;
inline constexpr uint32_t kRingDataBytes = 256 * 1024;
inline constexpr uint32_t kSlotPayloadBytes = 76;

template <class Header>
struct alignas(2 * kCacheLine) Slot {
  std::atomic<uint32_t> stamp;  // One more than the record's index.
  uint32_t payload_bytes;
  Header header;
  std::array<std::byte, kSlotPayloadBytes> payload;
  uint32_t xrc_srqn;  // Out in the second line, which only XRC then has to fetch.
};
static_assert(sizeof(Slot<RequestHeader>) == 2 * kCacheLine);

// Sees each record that goes into a ring or comes out of it.
template <class Header>
class RingWatcher {
 public:
  virtual ~RingWatcher() = default;
  virtual void see(const Slot<Header>& slot, engine::Bytes payload) = 0;
};

template <class Header>
struct Ring {
  // The producer reads these only when it seems to be out of room.
  alignas(2 * kCacheLine) std::atomic<uint32_t> slots_consumed;
  std::atomic<uint32_t> bytes_consumed;
  std::atomic<bool> producer_waits;

  std::array<Slot<Header>, kRingSlots> slots;
  std::array<std::byte, kRingDataBytes> data;
};

// A payload's place in the data area, as counts of bytes that wrap. It never straddles the end.
struct DataExtent {
  DataExtent(uint32_t previous_end, uint32_t bytes) : start(previous_end) {
    const uint32_t room = kRingDataBytes - start % kRingDataBytes;
    if (bytes > room) start += room;
    end = start + (bytes + uint32_t{kCacheLine} - 1) / uint32_t{kCacheLine} * uint32_t{kCacheLine};
  }
  uint32_t start;
  uint32_t end;
};

template <class Header>
class Producer {
 public:
  explicit Producer(Ring<Header>& ring, RingWatcher<Header>* watcher = nullptr)
      : ring_(ring), watcher_(watcher) {}

  // If there is no room, the consumer is asked to ring our bell when it has made some.
  bool has_room(uint32_t payload_bytes) {
    if (fits(payload_bytes) || (refresh(), fits(payload_bytes))) return true;
    if (!ring_.producer_waits.load(std::memory_order_relaxed)) ring_.producer_waits = true;
    refresh();
    return fits(payload_bytes);
  }

  // Adds a record, for which there must be room. Its payload is `prefix`, and then `pieces`.
  // `make_header` returns the header, which is then built in place.
  template <class MakeHeader>
  void push(MakeHeader make_header, engine::Bytes prefix, std::span<const iovec> pieces = {}) {
    auto payload_bytes = static_cast<uint32_t>(prefix.size());
    for (const iovec& piece : pieces) payload_bytes += static_cast<uint32_t>(piece.iov_len);

    Slot<Header>& slot = next_slot();
    std::byte* to = slot.payload.data();
    if (payload_bytes > kSlotPayloadBytes) {
      const DataExtent extent(bytes_produced_, payload_bytes);
      to = &ring_.data[extent.start % kRingDataBytes];
      bytes_produced_ = extent.end;
    }
    if (!prefix.empty()) copier_.copy(to, prefix.data(), prefix.size());
    to += prefix.size();
    for (const iovec& piece : pieces) {
      copier_.copy(to, piece.iov_base, piece.iov_len);
      to += piece.iov_len;
    }
    slot.payload_bytes = payload_bytes;
    new (&slot.header) Header(make_header());
    if (watcher_ != nullptr) [[unlikely]]
      watcher_->see(slot, {to - payload_bytes, payload_bytes});
    slot.stamp.store(++produced_, std::memory_order_release);
    for (uint32_t ahead = 1; ahead <= kSlotsToPrefetch; ++ahead) {
      prefetch_for_write(&ring_.slots[(produced_ + ahead) % kRingSlots]);
    }
  }

  Slot<Header>& next_slot() { return ring_.slots[produced_ % kRingSlots]; }

  uint32_t produced() const { return produced_; }
  // Whether the consumer has finished with the first `count` records.
  bool consumed(uint32_t count) {
    refresh();
    return produced_ - count >= produced_ - slots_consumed_;
  }

 private:
  // The consumer polls the next slot, and its speculation keeps taking back those that follow.
  static constexpr uint32_t kSlotsToPrefetch = 4;

  bool fits(uint32_t payload_bytes) const {
    return produced_ - slots_consumed_ < kRingSlots &&
           (payload_bytes <= kSlotPayloadBytes ||
            DataExtent(bytes_produced_, payload_bytes).end - bytes_consumed_ <= kRingDataBytes);
  }

  void refresh() {
    slots_consumed_ = ring_.slots_consumed.load();
    bytes_consumed_ = ring_.bytes_consumed.load();
  }

  Ring<Header>& ring_;
  RingWatcher<Header>* watcher_;
  BulkCopier copier_;
  uint32_t produced_ = 0;
  uint32_t bytes_produced_ = 0;
  uint32_t slots_consumed_ = 0;
  uint32_t bytes_consumed_ = 0;
};

template <class Header>
class Consumer {
 public:
  explicit Consumer(Ring<Header>& ring, RingWatcher<Header>* watcher = nullptr)
      : ring_(ring), watcher_(watcher) {}

  // How many records are waiting, up to `most`.
  uint32_t available(uint32_t most) const {
    uint32_t count = 0;
    while (count < most &&
           slot_at(count).stamp.load(std::memory_order_acquire) == consumed_ + count + 1) {
      ++count;
    }
    return count;
  }

  // How many of `count` waiting records pass `test(header)` before one fails it.
  template <class Test>
  uint32_t leading(uint32_t count, Test test) const {
    uint32_t passed = 0;
    while (passed < count && test(slot_at(passed).header)) ++passed;
    return passed;
  }

  // Calls `handle(slot, payload)` for `count` waiting records, or fewer if they are long.
  template <class Handle>
  void consume(uint32_t count, Handle handle) {
    const uint32_t bytes_before = bytes_consumed_;
    for (; count != 0 && bytes_consumed_ - bytes_before < kBytesPerBatch; --count) {
      const Slot<Header>& slot = slot_at(0);
      const uint32_t bytes = std::min(slot.payload_bytes, kMaxFragmentBytes);
      const std::byte* payload = slot.payload.data();
      if (bytes > kSlotPayloadBytes) {
        const DataExtent extent(bytes_consumed_, bytes);
        payload = &ring_.data[extent.start % kRingDataBytes];
        bytes_consumed_ = extent.end;
      }
      ++consumed_;
      if (watcher_ != nullptr) [[unlikely]]
        watcher_->see(slot, {payload, bytes});
      handle(slot, std::span(payload, bytes));
    }
  }

  // Gives the consumed records' room back. Returns whether the producer's bell should be rung.
  bool release() {
    ring_.bytes_consumed.store(bytes_consumed_, std::memory_order_release);
    ring_.slots_consumed.store(consumed_);
    return ring_.producer_waits.load() && ring_.producer_waits.exchange(false);
  }

 private:
  // Small enough that the producer refills one part of the ring while we empty another.
  static constexpr uint32_t kBytesPerBatch = kRingDataBytes / 4;

  const Slot<Header>& slot_at(uint32_t ahead) const {
    return ring_.slots[(consumed_ + ahead) % kRingSlots];
  }

  Ring<Header>& ring_;
  RingWatcher<Header>* watcher_;
  uint32_t consumed_ = 0;
  uint32_t bytes_consumed_ = 0;
};

}  // namespace weft::shm
