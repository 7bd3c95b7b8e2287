// Words for the values of the verbs enumerations.
#pragma once

#include <infiniband/verbs.h>

#include <string>

namespace weft::engine {

// For messages: "pid 812 (server)".
std::string this_process();

const char* name_of(ibv_qp_state state);
const char* name_of(ibv_qp_type type);

// These are the strings of rdma-core's ibv_*_str functions, which programs and scripts match on.
const char* name_of(ibv_wc_status status);
const char* name_of(ibv_event_type event);
const char* name_of(ibv_node_type type);
const char* name_of(ibv_port_state state);

}  // namespace weft::engine
