#include "fabric/fault_plan.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <span>
#include <string>

#include "os/error.h"
#include "os/parse.h"

namespace weft::fabric {
namespace {

constexpr auto kFaultableCalls = std::to_array<std::string_view>({"ibv_open_device",
                                                                  "ibv_query_device",
                                                                  "ibv_query_port",
                                                                  "ibv_query_gid",
                                                                  "ibv_alloc_pd",
                                                                  "ibv_dealloc_pd",
                                                                  "ibv_reg_mr",
                                                                  "ibv_rereg_mr",
                                                                  "ibv_dereg_mr",
                                                                  "ibv_alloc_mw",
                                                                  "ibv_dealloc_mw",
                                                                  "ibv_alloc_dm",
                                                                  "ibv_create_comp_channel",
                                                                  "ibv_destroy_comp_channel",
                                                                  "ibv_create_cq",
                                                                  "ibv_create_cq_ex",
                                                                  "ibv_resize_cq",
                                                                  "ibv_destroy_cq",
                                                                  "ibv_create_srq",
                                                                  "ibv_modify_srq",
                                                                  "ibv_destroy_srq",
                                                                  "ibv_create_qp",
                                                                  "ibv_modify_qp",
                                                                  "ibv_query_qp",
                                                                  "ibv_destroy_qp",
                                                                  "ibv_create_ah",
                                                                  "ibv_destroy_ah",
                                                                  "ibv_attach_mcast",
                                                                  "ibv_detach_mcast",
                                                                  "ibv_open_xrcd",
                                                                  "ibv_post_send",
                                                                  "ibv_wr_complete",
                                                                  "ibv_post_recv",
                                                                  "ibv_post_srq_recv",
                                                                  "ibv_poll_cq",
                                                                  "ibv_req_notify_cq",
                                                                  "ibv_get_cq_event",
                                                                  "rdma_create_event_channel",
                                                                  "rdma_create_id",
                                                                  "rdma_bind_addr",
                                                                  "rdma_listen",
                                                                  "rdma_resolve_addr",
                                                                  "rdma_resolve_route",
                                                                  "rdma_create_qp",
                                                                  "rdma_create_ep",
                                                                  "rdma_connect",
                                                                  "rdma_accept",
                                                                  "rdma_reject",
                                                                  "rdma_disconnect",
                                                                  "rdma_get_cm_event",
                                                                  "rdma_join_multicast"});

// In the order of ibv_wc_status, from 1. Those that only reliable datagrams have are left empty.
constexpr auto kStatusNames = std::to_array<std::string_view>({"LOC_LEN_ERR",
                                                               "LOC_QP_OP_ERR",
                                                               "",
                                                               "LOC_PROT_ERR",
                                                               "WR_FLUSH_ERR",
                                                               "MW_BIND_ERR",
                                                               "BAD_RESP_ERR",
                                                               "LOC_ACCESS_ERR",
                                                               "REM_INV_REQ_ERR",
                                                               "REM_ACCESS_ERR",
                                                               "REM_OP_ERR",
                                                               "RETRY_EXC_ERR",
                                                               "RNR_RETRY_EXC_ERR",
                                                               "",
                                                               "",
                                                               "REM_ABORT_ERR",
                                                               "",
                                                               "",
                                                               "FATAL_ERR",
                                                               "RESP_TIMEOUT_ERR",
                                                               "GENERAL_ERR"});

std::string listed(std::span<const std::string_view> names) {
  std::string list;
  for (const std::string_view name : names) {
    if (!name.empty()) list.append(list.empty() ? "" : ", ").append(name);
  }
  return list;
}

std::string_view call_named(std::string_view name) {
  const auto* found =
      std::find(kFaultableCalls.begin(), kFaultableCalls.end(), os::lower_case(name));
  if (found != kFaultableCalls.end()) return *found;
  os::fail(EINVAL, "'{}' is not a call that can be failed; those are {}", name,
           listed(kFaultableCalls));
}

int errno_named(std::string_view name) {
  if (name.empty()) return ENOMEM;
  for (int code = 1; code <= EHWPOISON; ++code) {
    if (os::same_word(name, os::name_of_errno(code))) return code;
  }
  os::fail(EINVAL, "expected an error such as ENOMEM or EINVAL, not '{}'", name);
}

uint8_t status_named(std::string_view name) {
  constexpr std::string_view kPrefix = "IBV_WC_";
  std::string_view bare = name.empty() ? "GENERAL_ERR" : name;
  if (os::same_word(bare.substr(0, kPrefix.size()), kPrefix)) bare.remove_prefix(kPrefix.size());
  for (size_t index = 0; index < kStatusNames.size() && !bare.empty(); ++index) {
    if (os::same_word(bare, kStatusNames[index])) return static_cast<uint8_t>(index + 1);
  }
  os::fail(EINVAL, "'{}' is not a status; those are {}", name, listed(kStatusNames));
}

}  // namespace

bool FaultPlan::claims(std::string_view name) {
  const std::string lower = os::lower_case(name);
  return lower == "completion" || lower.starts_with("ibv_") || lower.starts_with("rdma_");
}

FaultPlan FaultPlan::parse(std::string_view text) {
  FaultPlan plan;
  while (!text.empty()) {
    const std::string_view item = os::trimmed(os::take_until(text, ','));
    std::string_view rest = item;
    const std::string_view name = os::trimmed(os::take_until(rest, '='));
    if (!claims(name)) continue;
    uint64_t ordinal = 0;
    if (!os::parse_number(os::trimmed(os::take_until(rest, ':')), ordinal) || ordinal == 0) {
      os::fail(EINVAL,
               "expected a count from 1, as in ibv_reg_mr=3:ENOMEM or completion=10:RETRY_EXC_ERR, "
               "not '{}'",
               item);
    }
    if (plan.calls.size() + plan.completions.size() == kMaxFaults) {
      os::fail(EINVAL, "at most {} calls and completions can be failed", kMaxFaults);
    }
    if (os::same_word(name, "completion")) {
      plan.completions.push_back({ordinal, status_named(os::trimmed(rest))});
    } else {
      plan.calls.push_back({call_named(name), ordinal, errno_named(os::trimmed(rest))});
    }
  }
  return plan;
}

}  // namespace weft::fabric
