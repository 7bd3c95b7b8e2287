// Overlapped requests, each of which completes exactly once.
#pragma once

#include <memory>
#include <vector>

#include "api/common/com/handles.h"

namespace weft::api {

using File = std::shared_ptr<OverlappedFile>;

File file_of(HANDLE handle);
HANDLE open_file();

// An overlapped file whose handle belongs to an object, not to the program.
class OwnedFile {
 public:
  OwnedFile() : handle_(open_file()), file_(file_of(handle_)) {}
  OwnedFile(const OwnedFile&) = delete;
  OwnedFile& operator=(const OwnedFile&) = delete;
  ~OwnedFile() { WeftCloseHandle(handle_); }

  HANDLE handle() const { return handle_; }
  const File& file() const { return file_; }

 private:
  HANDLE handle_;
  File file_;
};

// The OVERLAPPED is left alone until start() or complete(), so a call that is refused leaves no
// trace. Destroying a started request cancels it.
class Request {
 public:
  Request() = default;
  // With a null `file`, no port hears of it.
  Request(File file, OVERLAPPED* overlapped);
  Request(Request&& other) noexcept { *this = std::move(other); }
  Request& operator=(Request&& other) noexcept;
  ~Request() { abandon(); }

  void start();
  // Does nothing to a request that is empty, as it is afterwards.
  void complete(HRESULT status) noexcept;

 private:
  void abandon() noexcept;

  OVERLAPPED* overlapped_ = nullptr;
  std::shared_ptr<Event> event_;
  File file_;
  bool started_ = false;
};

// Requests that wait for the same thing.
class RequestList {
 public:
  void add(Request request) { requests_.emplace_back(std::move(request)).start(); }
  void complete_all(HRESULT status);
  bool empty() const { return requests_.empty(); }

 private:
  std::vector<Request> requests_;
};

HRESULT overlapped_result(OVERLAPPED* overlapped, bool wait);

}  // namespace weft::api
