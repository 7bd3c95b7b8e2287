// The memory that messages travel in: two sizes of buffer, cut from slabs that are registered once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace weft::sdp {

inline constexpr uint32_t kSmallBuffer = 2048;
inline constexpr uint32_t kLargePayload = 64 * 1024;
inline constexpr uint32_t kLargeBuffer = kLargePayload + 64;

class BufferPool;

// Goes back to its pool when destroyed.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(place_, other.place_);
    return *this;
  }
  ~Buffer();

  uint8_t* data() const { return place_.data; }
  uint32_t size() const { return place_.size; }
  uint32_t slab() const { return place_.slab; }

 private:
  friend class BufferPool;
  struct Place {
    uint8_t* data = nullptr;
    uint32_t size = 0;
    uint32_t slab = 0;
  };

  BufferPool* pool_ = nullptr;
  Place place_;
};

// Part of a buffer.
struct Slice {
  uint8_t* data = nullptr;
  uint32_t size = 0;
  uint32_t slab = 0;
};

class BufferPool {
 public:
  struct Unmap {
    size_t size;
    void operator()(uint8_t* start) const;
  };
  using Slab = std::unique_ptr<uint8_t, Unmap>;

  // A small buffer if `size` fits in one, else a large one. The last one given back comes first,
  // since it is the likeliest to be in the cache.
  Buffer take(size_t size);

  const Slab& slab(uint32_t index) const { return slabs_[index]; }
  // Whether one more connection may have large receive buffers.
  bool has_room() const;

 private:
  friend class Buffer;
  struct Shelf {
    std::vector<Buffer::Place> free;
    size_t total = 0;
  };

  Shelf& shelf_for(size_t size) { return shelves_[size > kSmallBuffer ? 1 : 0]; }
  void add_slab(uint32_t buffer_size);

  std::vector<Slab> slabs_;
  std::array<Shelf, 2> shelves_;
};

inline Buffer::~Buffer() {
  if (pool_ != nullptr) pool_->shelf_for(place_.size).free.push_back(place_);
}

}  // namespace weft::sdp
