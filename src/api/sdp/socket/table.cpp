#include "api/sdp/socket/table.h"

namespace weft::sdp {

void Description::set_attention(Attention attention) {
  const std::shared_ptr<Description> alive = shared_from_this();
  attention_ = attention;
  for (const int fd : fds_) {
    Table::attentions_[fd] = attention;
    if (attention == Attention::kNone) Table::slots()[fd].reset();
  }
  if (attention == Attention::kNone) fds_.clear();
}

std::vector<std::shared_ptr<Description>>& Table::slots() {
  static auto& all = *new std::vector<std::shared_ptr<Description>>;
  return all;
}

void Table::add(int fd, std::shared_ptr<Description> description) {
  remove(fd, false);
  if (fd >= kSize || !description) return;
  if (fd >= limit()) {
    slots().resize(fd + 1);
    limit_ = fd + 1;
  }
  description->fds_.push_back(fd);
  attentions_[fd] = description->attention_;
  slots()[fd] = std::move(description);
}

void Table::duplicate(int from, int to) {
  add(to, attention(from) == Attention::kNone ? nullptr : slots()[from]);
}

void Table::remove(int fd, bool still_open) {
  if (attention(fd) == Attention::kNone) return;
  attentions_[fd] = Attention::kNone;
  const std::shared_ptr<Description> description = std::move(slots()[fd]);
  std::erase(description->fds_, fd);
  description->on_close(fd, still_open);
}

}  // namespace weft::sdp
