// The program's side of a read or a write.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <span>
#include <vector>

#include "api/sdp/protocol/wire.h"

namespace weft::sdp {

// A place in a list of buffers.
class Cursor {
 public:
  explicit Cursor(std::span<const iovec> buffers) : buffers_(buffers) { rewind(); }

  size_t done() const { return done_; }
  size_t left() const { return left_; }
  // The rest of the current buffer, which is not empty unless left() is 0.
  MutableBytes piece() const {
    if (left_ == 0) return {};
    return {static_cast<uint8_t*>(buffers_[index_].iov_base) + offset_,
            buffers_[index_].iov_len - offset_};
  }

  void advance(size_t size) {
    done_ += size;
    left_ -= size;
    offset_ += size;
    while (left_ > 0 && offset_ >= buffers_[index_].iov_len) offset_ -= buffers_[index_++].iov_len;
  }

  void rewind() {
    index_ = offset_ = done_ = left_ = 0;
    for (const iovec& buffer : buffers_) left_ += buffer.iov_len;
    advance(0);
  }

  std::vector<iovec> rest() const {
    if (left_ == 0) return {};
    std::vector<iovec> rest(buffers_.begin() + static_cast<ptrdiff_t>(index_), buffers_.end());
    rest.front() = {piece().data(), piece().size()};
    return rest;
  }

 private:
  std::span<const iovec> buffers_;
  size_t index_ = 0;
  size_t offset_ = 0;
  size_t done_ = 0;
  size_t left_ = 0;
};

}  // namespace weft::sdp
