// What the benchmark programs share. They print one "name value" line for each figure.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>
#include <string>
#include <vector>

#include "os/clock.h"

namespace weft::bench {

inline void report(const char* name, double value) {
  std::printf("%s %.6f\n", name, value);
  std::fflush(stdout);
}

template <class Body>
double microseconds(Body&& body) {
  const os::Time start = os::now();
  body();
  return std::chrono::duration<double, std::micro>(os::now() - start).count();
}

// The median time of one call. Calls are timed in small batches, so that the clock costs little.
template <class Body>
double median_microseconds(size_t batches, Body&& body) {
  constexpr int kBatch = 10;
  std::vector<double> times(batches);
  for (double& time : times) {
    time = microseconds([&] {
      for (int i = 0; i < kBatch; ++i) body();
    });
  }
  std::sort(times.begin(), times.end());
  return times[batches / 2] / kBatch;
}

// Runs the mode that the first argument names, with the second as its number.
inline int run_mode(const std::map<std::string, void (*)(size_t)>& modes, int argc, char** argv) {
  if (argc < 2 || !modes.contains(argv[1])) {
    for (const auto& mode : modes) std::fprintf(stderr, "%s %s [N]\n", argv[0], mode.first.c_str());
    return 2;
  }
  try {
    modes.at(argv[1])(argc > 2 ? std::strtoul(argv[2], nullptr, 10) : 1);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace weft::bench
