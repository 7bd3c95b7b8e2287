#include "abi/rdmacm/channel.h"

#include <algorithm>
#include <cstring>

namespace weft::rdmacm {

Event::Event(int type, int status) {
  set_type(type);
  abi.status = status;
}

// Copied as bytes, since the value may lie outside the header's enumeration.
int Event::type() const {
  int type = 0;
  std::memcpy(&type, &abi.event, sizeof type);
  return type;
}

void Event::set_type(int type) { std::memcpy(&abi.event, &type, sizeof type); }

// The fields are at the same place for datagram ids.
void Event::set_private_data(std::span<const uint8_t> bytes) {
  std::copy(bytes.begin(), bytes.end(), private_data.begin());
  abi.param.conn.private_data = private_data.data();
  abi.param.conn.private_data_len = static_cast<uint8_t>(bytes.size());
}

void Channel::push(std::unique_ptr<Event> event) {
  events_.push_back(std::move(event));
  if (events_.size() > 1) return;
  ++arrivals_;
  readable_.signal();
  os::futex_wake_all(arrivals_);
}

std::unique_ptr<Event> Channel::pop() {
  if (events_.empty()) return nullptr;
  std::unique_ptr<Event> first = std::move(events_.front());
  events_.pop_front();
  if (events_.empty()) readable_.clear();
  return first;
}

std::vector<std::unique_ptr<Event>> Channel::extract_if(
    const std::function<bool(const Event&)>& wanted) {
  std::vector<std::unique_ptr<Event>> extracted;
  extracted.reserve(std::count_if(events_.begin(), events_.end(),
                                  [&](const auto& event) { return wanted(*event); }));
  for (std::unique_ptr<Event>& event : events_) {
    if (wanted(*event)) extracted.push_back(std::move(event));
  }
  std::erase(events_, nullptr);
  if (!extracted.empty() && events_.empty()) readable_.clear();
  return extracted;
}

}  // namespace weft::rdmacm
