// What the cases of the suite start from. `a` lives in the test's own process, so a case may call
// the library on its objects directly; `b` lives in another.
#pragma once

#include <gtest/gtest.h>

#include <cerrno>

#include "support/side.h"

namespace weft::test {

class Conformance : public testing::Test {
 protected:
  virtual void arrange() {}

 private:
  void SetUp() final;
  void TearDown() final;
};

// An RC QP in RESET.
class OneSide : public Conformance {
 protected:
  void arrange() override { a = Side::open(Process::self()); }

  Side a;
};

// Two sides, which the case opens.
class TwoSides : public Conformance {
 protected:
  void open(const QpOptions& options = {}, Here here = {});
  void open_and_connect(const QpOptions& options = {}, const LinkOptions& link = {},
                        Here here = {});

  Side a;
  Side b;
};

template <ibv_qp_type kType>
class Connected : public TwoSides {
 protected:
  void arrange() override { open_and_connect({.type = kType}); }
};

// The ways in which a case of EveryWay runs.
enum class Way { kClassic, kExtended, kOneProcess };

void PrintTo(Way way, std::ostream* out);

// Two connected sides.
class EveryWay : public TwoSides, public testing::WithParamInterface<Way> {
 protected:
  void open_every_way(ibv_qp_type type);
};

#define WEFT_RUN_EVERY_WAY(Suite)                                                            \
  INSTANTIATE_TEST_SUITE_P(, Suite,                                                          \
                           testing::Values(Way::kClassic, Way::kExtended, Way::kOneProcess), \
                           testing::PrintToStringParamName())

// Calls that adapters refuse with either of these.
inline bool is_refusal(int error) { return error == EINVAL || error == ENOMEM; }

// A key that no region or window has.
inline uint32_t wrong(uint32_t key) { return key ^ 0x5a; }

bool is_soft_roce();

// Why the case fails on Soft-RoCE, or null if it must pass there.
const char* rxe_fault_in(const std::string& case_name);

}  // namespace weft::test
