// A position in a program's list of buffers.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

namespace weft::rdmacm {

class Buffers {
 public:
  explicit Buffers(std::span<const iovec> parts) : parts_(parts) {
    for (const iovec& part : parts) left_ += part.iov_len;
  }

  size_t left() const { return left_; }

  // Both move on by `size`, which is at most left().
  void copy_to(std::byte* to, size_t size) {
    walk(size, [&](std::byte* at, size_t done, size_t n) { std::memcpy(to + done, at, n); });
  }
  void fill_from(const std::byte* from, size_t size) {
    walk(size, [&](std::byte* at, size_t done, size_t n) { std::memcpy(at, from + done, n); });
  }

 private:
  void walk(size_t size, const auto& copy) {
    left_ -= size;
    for (size_t done = 0; done < size;) {
      const size_t step = std::min(size - done, parts_[0].iov_len - offset_);
      if (step != 0) copy(static_cast<std::byte*>(parts_[0].iov_base) + offset_, done, step);
      done += step;
      offset_ += step;
      if (offset_ == parts_[0].iov_len) {
        parts_ = parts_.subspan(1);
        offset_ = 0;
      }
    }
  }

  std::span<const iovec> parts_;
  size_t offset_ = 0;
  size_t left_ = 0;
};

}  // namespace weft::rdmacm
