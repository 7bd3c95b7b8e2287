#include "engine/event_queue.h"

namespace weft::engine {

void EventQueue::push(const Event& event) {
  events_.push_back(event);
  if (!handing_over_) update_descriptor();
}

std::optional<Event> EventQueue::take() {
  if (events_.empty()) return std::nullopt;
  const Event event = events_.front();
  events_.pop_front();
  if (event.subject != nullptr) event.subject->note_event_taken();
  update_descriptor();
  return event;
}

void EventQueue::forget(const Object& subject) {
  if (std::erase_if(events_, [&](const Event& event) { return event.subject == &subject; }) != 0) {
    update_descriptor();
  }
}

void EventQueue::update_descriptor() {
  if (events_.empty()) {
    if (std::exchange(signalled_, false)) readable_.clear();
    return;
  }
  // Signalled for each event, as the kernel does: edge-triggered epoll depends on that.
  signalled_ = true;
  readable_.signal();
  for (Sleeper* sleeper = sleepers_; sleeper != nullptr; sleeper = sleeper->next_) {
    ++sleeper->word_;
    os::futex_wake_all(sleeper->word_);
  }
}

EventQueue::Sleeper::Sleeper(EventQueue& queue, os::FutexWord& word)
    : queue_(queue), word_(word), next_(std::exchange(queue.sleepers_, this)) {}

EventQueue::Sleeper::~Sleeper() {
  Sleeper** link = &queue_.sleepers_;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

}  // namespace weft::engine
