// What one round of a transport's work came to.
#pragma once

namespace weft::transport {

struct Activity {
  bool worked = false;
  // More is likely to follow at once, and no thread of the program's will wake up to see to it.
  bool worth_spinning = false;

  Activity& operator|=(const Activity& other) {
    worked |= other.worked;
    worth_spinning |= other.worth_spinning;
    return *this;
  }
};

}  // namespace weft::transport
