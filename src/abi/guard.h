// The edge of the C ABI, where exceptions become the error codes that rdma-core's callers expect.
// Thread cancellation is not an std::exception, and so unwinds straight through.
#pragma once

#include <cerrno>
#include <new>

#include "abi/refusals.h"
#include "fabric/call_faults.h"
#include "os/error.h"
#include "os/log.h"

#define WEFT_EXPORT extern "C" __attribute__((visibility("default")))

namespace weft::abi {

// Runs `body` for the exported function `call`. Returns 0, or an errno value that is also in errno.
template <class Body>
int errno_of(const char* call, Body&& body) {
  int code = ENOMEM;
  try {
    try {
      if (const int planned = fabric::planned_error(call)) return errno = planned;
      body();
      return 0;
    } catch (const os::Error& error) {
      code = error.code();
      explain_refusal(call, error);
    }
  } catch (const std::exception&) {  // The library throws only when it cannot allocate.
  }
  return errno = code;
}

// For functions that fail with -1 and errno.
template <class Body>
int minus_one_on_error(const char* call, Body&& body) {
  return errno_of(call, body) == 0 ? 0 : -1;
}

// For functions that fail with a null pointer and errno.
template <class Body>
auto null_on_error(const char* call, Body&& body) {
  decltype(body()) result = nullptr;
  errno_of(call, [&] { result = body(); });
  return result;
}

}  // namespace weft::abi
