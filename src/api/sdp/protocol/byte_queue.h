// A stretch of a byte stream, held in pool buffers. Positions count from the start of the stream.
#pragma once

#include <deque>
#include <optional>

#include "api/sdp/protocol/buffer.h"
#include "api/sdp/protocol/wire.h"

namespace weft::sdp {

class ByteQueue {
 public:
  explicit ByteQueue(BufferPool& pool) : pool_(&pool) {}

  uint64_t head() const { return head_; }
  uint64_t tail() const { return tail_; }
  size_t size() const { return tail_ - head_; }
  bool empty() const { return tail_ == head_; }

  void append(Bytes bytes);
  // Takes over `buffer`, in which `bytes` lie.
  void append(Buffer buffer, Bytes bytes);
  // Moves all of `other` to the tail, with its urgent mark.
  void append(ByteQueue& other);
  // Room at the tail, for some of `wanted` bytes. commit() says how much was filled.
  MutableBytes reserve(size_t wanted);
  void commit(size_t size);

  // The bytes from `position` that lie together, up to `limit`. Empty at the tail.
  Slice slice(uint64_t position, size_t limit) const;
  size_t copy(uint64_t position, MutableBytes out) const;
  // Removes bytes from the head, and the urgent mark if it is among them.
  void drop(size_t size);
  // Removes the bytes from `position` on.
  void truncate(uint64_t position);
  void clear() { drop(size()); }

  // As in TCP, there is one urgent byte at most: a later mark replaces an earlier one.
  void mark_last_urgent() { urgent_ = tail_ - 1; }
  std::optional<uint64_t> urgent() const { return urgent_; }

 private:
  struct Segment {
    Buffer buffer;
    uint32_t begin = 0;
    uint32_t end = 0;
  };

  BufferPool* pool_;
  std::deque<Segment> segments_;
  uint64_t head_ = 0;
  uint64_t tail_ = 0;
  std::optional<uint64_t> urgent_;
};

}  // namespace weft::sdp
