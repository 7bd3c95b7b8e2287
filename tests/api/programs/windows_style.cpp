// A program as it would be written for Windows.
#include <ndsupport.h>
#include <process.h>
#include <stdio.h>
#include <tchar.h>

#include <algorithm>
#include <iostream>

int __cdecl _tmain(int argc, _In_reads_(argc) TCHAR* argv[]) {
  WSADATA data;
  sockaddr_in address;
  int size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (argc != 3 || WSAStartup(MAKEWORD(2, 2), &data) != 0 || FAILED(NdStartup()) ||
      WSAStringToAddress(argv[1], AF_INET, nullptr, generic, &size) != 0) {
    return 1;
  }
  wprintf(L"%s: ", argv[2]);
  std::printf("%08lx\n", NdCheckAddress(generic, size));
  return 0;
}
