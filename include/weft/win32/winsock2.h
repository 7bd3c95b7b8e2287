/* Socket addresses, as Linux has them, and the Winsock calls that read them. No sockets. */
#pragma once

#include "windows.h"

#define SOCKET_ERROR (-1)
#define WSAEFAULT 10014
#define WSAEINVAL 10022

typedef struct WSAData {
  WORD wVersion;
  WORD wHighVersion;
} WSADATA;

WEFT_API int WSAStartup(WORD version, WSADATA* data);
WEFT_API int WSACleanup(void);
WEFT_API int WSAGetLastError(void);

/* Reads "192.0.2.1", "192.0.2.1:80", "fe80::1%eth0" or "[2001:db8::1]:80". */
WEFT_API INT WSAStringToAddressA(const char* text, INT family, void* protocol, SOCKADDR* address,
                                 INT* size);
WEFT_API INT WSAStringToAddressW(const WCHAR* text, INT family, void* protocol, SOCKADDR* address,
                                 INT* size);
#define WSAStringToAddress WSAStringToAddressW
