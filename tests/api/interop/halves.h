// The two halves of a connection between processes or hosts. Neither can run alone, so they are the
// disabled tests Half.Server and Half.Client. Each takes API=NAME, and the client also
// SERVER="ADDRESS PORT".
#pragma once

#include "api/interop/peers.h"

namespace weft::test {

// What Half.Server does once it is listening.
void play_server(Peer& server);

}  // namespace weft::test
