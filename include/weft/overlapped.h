/* Ways to wait for overlapped requests: events, completion ports, and descriptors for poll().
 *
 * Each function is safe from any thread and returns a STATUS_ code; a handle that is closed, or of
 * the wrong kind, gives STATUS_INVALID_HANDLE. Timeouts are in milliseconds, or INFINITE, and end
 * with STATUS_TIMEOUT. The Win32 layer offers the same under the Windows names. */
#pragma once

#include "status.h"

/* An event, for OVERLAPPED.hEvent. Unless manualReset is set, a wait that it ends resets it. */
WEFT_API HRESULT WeftCreateEvent(BOOL manualReset, BOOL initiallySet, HANDLE* phEvent);
WEFT_API HRESULT WeftSetEvent(HANDLE hEvent);
WEFT_API HRESULT WeftResetEvent(HANDLE hEvent);
/* Waits for one event or all. pIndex, unless null, receives the position of the first one set. */
WEFT_API HRESULT WeftWaitForEvents(DWORD count, const HANDLE* phEvents, BOOL waitForAll,
                                   DWORD timeout, DWORD* pIndex);

typedef struct WEFT_PORT_ENTRY {
  ULONG_PTR Key;
  OVERLAPPED* Overlapped;
  HRESULT Status;
  DWORD BytesTransferred;
} WEFT_PORT_ENTRY;

/* A completion port: a queue of finished requests that any number of threads may serve. */
WEFT_API HRESULT WeftCreatePort(HANDLE* phPort);
/* Sends the completions of an overlapped file to a port, marked with key. Once for each file. */
WEFT_API HRESULT WeftAttachToPort(HANDLE hFile, HANDLE hPort, ULONG_PTR key);
WEFT_API HRESULT WeftPostToPort(HANDLE hPort, const WEFT_PORT_ENTRY* pEntry);
/* Takes the oldest entry. Closing the port ends the wait with STATUS_CANCELLED. */
WEFT_API HRESULT WeftWaitForPort(HANDLE hPort, DWORD timeout, WEFT_PORT_ENTRY* pEntry);

/* The result of a request; STATUS_PENDING if it has none yet and wait is FALSE. */
WEFT_API HRESULT WeftGetOverlappedResult(OVERLAPPED* pOverlapped, BOOL wait);

/* A descriptor that is readable while the event is set, or the port has entries. Only poll it:
 * take the event or the entry with a wait of 0 ms. Closing the handle closes it. */
WEFT_API HRESULT WeftGetDescriptor(HANDLE handle, int* pDescriptor);

/* Closes an event, a port or an overlapped file. Requests in progress still complete. */
WEFT_API HRESULT WeftCloseHandle(HANDLE handle);

/* The Win32 error number that Windows reports for a STATUS_ code. */
WEFT_API DWORD WeftStatusToWin32Error(HRESULT status);
