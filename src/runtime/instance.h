// The one Node of this process.
#pragma once

#include "runtime/node.h"

namespace weft::runtime {

// Made on first use, and anew in each child of fork(). Throws os::Error if it cannot be.
Node& current_node();

// Null if the device has not been opened.
Node* existing_node();

}  // namespace weft::runtime
