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

void EventQueue::end() {
  ended_ = true;
  update_descriptor();
}

void EventQueue::forget(const Object& subject) {
  if (std::erase_if(events_, [&](const Event& event) { return event.subject == &subject; }) != 0) {
    update_descriptor();
  }
}

void EventQueue::update_descriptor() {
  if (events_.empty() && !ended_) {
    if (std::exchange(signalled_, false)) readable_.clear();
    return;
  }
  // Signalled for each event, as the kernel does: edge-triggered epoll depends on that.
  signalled_ = true;
  readable_.signal();
  wake_waiters();
}

void EventQueue::wake_waiters() {
  for (Waiter* waiter = waiters_; waiter != nullptr; waiter = waiter->next_) {
    if (waiter->sleeps_on != nullptr) os::futex_bump_and_wake(*waiter->sleeps_on);
  }
}

void EventQueue::dismiss_waiters() {
  wake_waiters();
  for (; waiters_ != nullptr; waiters_ = waiters_->next_) {
    waiters_->queue_ = nullptr;
    waiters_->dismissed_ = true;
  }
}

EventQueue::~EventQueue() {
  for (Waiter* waiter = waiters_; waiter != nullptr; waiter = waiter->next_)
    waiter->queue_ = nullptr;
}

EventQueue::Waiter::~Waiter() {
  if (queue_ == nullptr) return;
  Waiter** link = &queue_->waiters_;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

}  // namespace weft::engine
