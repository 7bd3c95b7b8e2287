// The edge of the COM interfaces, where exceptions become status codes.
#pragma once

#include <weft/status.h>

#include <stdexcept>
#include <type_traits>

namespace weft::api {

// A call is refused with a status that its documentation names.
class Refusal : public std::runtime_error {
 public:
  Refusal(HRESULT status, const char* reason) : std::runtime_error(reason), status_(status) {}
  HRESULT status() const { return status_; }

 private:
  HRESULT status_;
};

[[noreturn]] void refuse(HRESULT status, const char* reason);

inline void require(bool condition, HRESULT status, const char* reason) {
  if (!condition) refuse(status, reason);
}

// What a caller's pointer points to.
template <class T>
T& required(T* pointer) {
  require(pointer != nullptr, STATUS_INVALID_PARAMETER, "a pointer is null");
  return *pointer;
}

HRESULT status_of_errno(int code);
DWORD win32_error_of(HRESULT status);

// A borrowed lambda that returns a status, or nothing for success.
class Body {
 public:
  template <class Lambda>
  Body(const Lambda& lambda) : lambda_(&lambda), call_(&call<Lambda>) {}
  HRESULT operator()() const { return call_(lambda_); }

 private:
  template <class Lambda>
  static HRESULT call(const void* erased) {
    const auto& lambda = *static_cast<const Lambda*>(erased);
    if constexpr (std::is_void_v<decltype(lambda())>) {
      lambda();
      return STATUS_SUCCESS;
    } else {
      return lambda();
    }
  }

  const void* lambda_;
  HRESULT (*call_)(const void*);
};

// Runs the method `call`, and logs why if it throws. Thread cancellation unwinds through it.
HRESULT guarded(const char* call, Body body);

}  // namespace weft::api
