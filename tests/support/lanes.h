// weft gives a thread a lane of its own once it keeps meeting another. This stages such meetings.
#pragma once

#include <infiniband/verbs.h>

namespace weft::test {

// Takes a CQ, with all that is tied to it, out of the first lane. No completion is taken.
void leave_first_lane(ibv_cq* cq);

// If this is set, that is done for each QP that a Side makes.
inline bool sides_leave_first_lane = false;

}  // namespace weft::test
