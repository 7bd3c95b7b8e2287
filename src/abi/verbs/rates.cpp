// Conversions between the ways of naming a link rate.
#include <infiniband/verbs.h>

#include "abi/guard.h"

namespace weft::abi {
namespace {

struct Rate {
  ibv_rate code;
  int multiple;  // Of 2.5 Gb/s; -1 where rdma-core gives none.
  int megabits;
};

constexpr Rate kRates[] = {
    {IBV_RATE_2_5_GBPS, 1, 2500},       {IBV_RATE_5_GBPS, 2, 5000},
    {IBV_RATE_10_GBPS, 4, 10000},       {IBV_RATE_20_GBPS, 8, 20000},
    {IBV_RATE_30_GBPS, 12, 30000},      {IBV_RATE_40_GBPS, 16, 40000},
    {IBV_RATE_60_GBPS, 24, 60000},      {IBV_RATE_80_GBPS, 32, 80000},
    {IBV_RATE_120_GBPS, 48, 120000},    {IBV_RATE_14_GBPS, -1, 14062},
    {IBV_RATE_56_GBPS, -1, 56250},      {IBV_RATE_112_GBPS, -1, 112500},
    {IBV_RATE_168_GBPS, -1, 168750},    {IBV_RATE_25_GBPS, -1, 25781},
    {IBV_RATE_100_GBPS, -1, 103125},    {IBV_RATE_200_GBPS, -1, 206250},
    {IBV_RATE_300_GBPS, -1, 309375},    {IBV_RATE_28_GBPS, 11, 28125},
    {IBV_RATE_50_GBPS, 20, 53125},      {IBV_RATE_400_GBPS, 160, 425000},
    {IBV_RATE_600_GBPS, 240, 637500},   {IBV_RATE_800_GBPS, 320, 850000},
    {IBV_RATE_1200_GBPS, 480, 1275000},
};

template <class From, class To>
To convert_rate(From Rate::*from, From value, To Rate::*to, To otherwise) {
  for (const Rate& rate : kRates) {
    if (rate.*from == value && static_cast<int>(value) > 0) return rate.*to;
  }
  return otherwise;
}

}  // namespace

WEFT_EXPORT int ibv_rate_to_mult(ibv_rate rate) {
  return convert_rate(&Rate::code, rate, &Rate::multiple, -1);
}
WEFT_EXPORT int ibv_rate_to_mbps(ibv_rate rate) {
  return convert_rate(&Rate::code, rate, &Rate::megabits, -1);
}
WEFT_EXPORT ibv_rate mult_to_ibv_rate(int mult) {
  return convert_rate(&Rate::multiple, mult, &Rate::code, IBV_RATE_MAX);
}
WEFT_EXPORT ibv_rate mbps_to_ibv_rate(int mbps) {
  return convert_rate(&Rate::megabits, mbps, &Rate::code, IBV_RATE_MAX);
}

}  // namespace weft::abi
