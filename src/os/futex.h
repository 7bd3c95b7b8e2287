// Sleeping on a word of memory, which may be shared between processes.
#pragma once

#include <atomic>
#include <cstdint>

#include "os/clock.h"

namespace weft::os {

using FutexWord = std::atomic<uint32_t>;

// Sleeps while `word` holds `expected`, for at most `limit`. May return early.
void futex_wait_for(const FutexWord& word, uint32_t expected, Duration limit);

// Sleeps while `word` holds `expected`, as a blocking read() would: it is a cancellation point, and
// returns false if a signal handler without SA_RESTART ran. May return early.
bool futex_wait_like_read(const FutexWord& word, uint32_t expected);

void futex_wake_all(const FutexWord& word);

// For a word that counts wake-ups.
inline void futex_bump_and_wake(FutexWord& word) {
  ++word;
  futex_wake_all(word);
}

}  // namespace weft::os
