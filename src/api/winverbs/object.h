// The base of WinVerbs objects, and the two forms in which their methods report a status.
#pragma once

#include <weft/winverbs/rdma/winverbs.h>

#include <functional>

#include "api/common/com/com.h"
#include "api/common/com/request.h"

namespace weft::api::wv {

// A status as a method returns it: the Win32 error, as an HRESULT.
HRESULT as_returned(HRESULT status);

inline HRESULT run_method(const char* call, Body body) {
  return as_returned(controlled(call, body));
}

// Returns STATUS_PENDING if it has taken the request, and STATUS_SUCCESS if the work is done.
using OverlappedBody = std::function<HRESULT(Request&)>;
// guarded or controlled.
using Runner = HRESULT (*)(const char*, Body);

// Blocks if `overlapped` is null.
HRESULT run_overlapped(IWVOverlapped& object, const File& file, const char* call,
                       OVERLAPPED* overlapped, const OverlappedBody& body, Runner runner);

template <class Interface, const IID&... kIids>
class Object : public ComObject<Interface, IID_IWVOverlapped, kIids...> {
 public:
  // For objects whose requests never wait.
  HRESULT CancelOverlappedRequests() override { return WV_SUCCESS; }
  HRESULT GetOverlappedResult(OVERLAPPED* overlapped, DWORD* bytes, BOOL wait) final {
    if (bytes) *bytes = 0;
    return overlapped_result(overlapped, wait != FALSE);
  }

  const File& file() const { return file_; }

 protected:
  explicit Object(File file) : file_(std::move(file)) {}
  HRESULT perform(const char* call, OVERLAPPED* overlapped, const OverlappedBody& body,
                  Runner runner = controlled) {
    return run_overlapped(*this, file_, call, overlapped, body, runner);
  }

 private:
  const File file_;
};

}  // namespace weft::api::wv
