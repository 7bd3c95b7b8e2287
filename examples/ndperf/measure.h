// The measurements. Their loops have the shape of perftest's, so the figures compare.
#pragma once

#include "link.h"

namespace ndperf {

// The median time in microseconds: one way for sends and writes, there and back for reads.
double measure_latency(Link& link);
// The time that all the transfers took, in seconds.
double measure_stream(Link& link);
// The other end of either.
void serve(Link& link);

}  // namespace ndperf
