#include "api/sdp/protocol/buffer.h"

#include <sys/mman.h>

#include <new>

namespace weft::sdp {

void BufferPool::Unmap::operator()(uint8_t* start) const { munmap(start, size); }

Buffer BufferPool::take(size_t size) {
  Shelf& shelf = shelf_for(size);
  if (shelf.free.empty()) add_slab(size > kSmallBuffer ? kLargeBuffer : kSmallBuffer);
  Buffer buffer;
  buffer.pool_ = this;
  buffer.place_ = shelf.free.back();
  shelf.free.pop_back();
  return buffer;
}

bool BufferPool::has_room() const {
  constexpr size_t kLargeBudget = (size_t{256} << 20) / kLargeBuffer;
  return shelves_[1].total - shelves_[1].free.size() < kLargeBudget;
}

void BufferPool::add_slab(uint32_t buffer_size) {
  const size_t count = buffer_size == kSmallBuffer ? 64 : 8;
  const size_t size = count * buffer_size;
  Shelf& shelf = shelf_for(buffer_size);
  // Giving a buffer back must not allocate.
  if (shelf.free.capacity() < shelf.total + count) shelf.free.reserve(2 * (shelf.total + count));
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  slabs_.push_back(Slab(static_cast<uint8_t*>(start), Unmap{size}));
  shelf.total += count;
  for (size_t i = count; i-- > 0;) {
    shelf.free.push_back({slabs_.back().get() + i * buffer_size, buffer_size,
                          static_cast<uint32_t>(slabs_.size() - 1)});
  }
}

}  // namespace weft::sdp
