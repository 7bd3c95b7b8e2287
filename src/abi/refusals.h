// Which refused calls are explained unasked. Mistakes are; probes and normal teardown are not.
#pragma once

#include <cerrno>
#include <string_view>

#include "os/error.h"
#include "os/log.h"

namespace weft::abi {

// The other codes say enough by themselves, or are the answer to a fair question.
inline bool hides_its_cause(int code) {
  return code == EINVAL || code == ENOMEM || code == EBUSY || code == EFAULT || code == EBADF ||
         code == EIO || code == EMFILE || code == EACCES;
}

// Programs walk tables until a query fails, and disconnect whatever may still be connected.
// rsockets fail as sockets do.
inline bool may_fail_in_normal_use(std::string_view call) {
  return !(call.starts_with("ibv_") || call.starts_with("rdma_")) ||
         call.starts_with("ibv_query_") || call == "rdma_disconnect" || call == "rdma_notify" ||
         call == "rdma_getaddrinfo";
}

// The same for two refusals that differ only in their numbers.
inline uint64_t kind_of_refusal(std::string_view call, std::string_view reason) {
  uint64_t kind = std::hash<std::string_view>{}(call);
  bool in_number = false;
  for (const char character : reason) {
    in_number = character != ' ' && (in_number || (character >= '0' && character <= '9'));
    if (!in_number) kind = kind * 131 + character;
  }
  return kind;
}

inline void explain_refusal(std::string_view call, const os::Error& error) {
  const bool is_mistake = hides_its_cause(error.code()) && !may_fail_in_normal_use(call) &&
                          dynamic_cast<const os::QuietError*>(&error) == nullptr;
  os::log(
      is_mistake ? os::level_while_new(kind_of_refusal(call, error.what())) : os::LogLevel::kInfo,
      "{} fails with {}: {}", call, os::name_of_errno(error.code()), error.what());
}

}  // namespace weft::abi
