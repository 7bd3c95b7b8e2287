// Three partitions: a has 10.9.0.1 and fd09::1, b ends in 2, and c in 3.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "support/cm_id.h"

namespace weft::test {

// Runs the command, and returns its exit status.
int weft(const std::string& arguments);

// A new process with this variable set. Both strings must be literals.
Process spawn_with(const char* variable, const char* value);
inline Process spawn_in(const char* partition) { return spawn_with("WEFT_PARTITION", partition); }

// Takes the side's next asynchronous event, which must be of the port or the device.
void expect_device_event(const Side& side, ibv_event_type type, Here here = {});

struct Connection {
  CmId client;
  CmId server;
};

Connection establish(Process client, const CmId& listener, const Address& address);

class Cluster : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
};

}  // namespace weft::test
