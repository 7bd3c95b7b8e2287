/* The parts of Win32 that NetworkDirect and WinVerbs programs use. They behave as on Windows,
 * except where a comment says otherwise. */
#pragma once

#include <stdlib.h>
#include <wchar.h>

#include <weft/com.h>
#include <weft/overlapped.h>
#include "sal.h"

#define WINAPI
#define CALLBACK
#define FAR
#define __cdecl
#define __stdcall
#define __declspec(attribute)
#define __forceinline inline

typedef uint8_t BYTE, UCHAR, BOOLEAN;
typedef uint16_t WORD;
typedef unsigned UINT;
typedef int32_t INT32;
typedef int64_t INT64;
typedef long long LONG64;
typedef intptr_t LONG_PTR;
typedef uintptr_t DWORD_PTR;
typedef char CHAR, *LPSTR;
typedef const char* LPCSTR;
typedef wchar_t WCHAR, TCHAR, *LPWSTR; /* 32 bits wide. */
typedef const wchar_t* LPCWSTR;

typedef union _LARGE_INTEGER {
  __extension__ struct {
    DWORD LowPart;
    LONG HighPart;
  };
  LONGLONG QuadPart;
} LARGE_INTEGER;

typedef struct _FILETIME {
  DWORD dwLowDateTime;
  DWORD dwHighDateTime;
} FILETIME;

/* Only the fields that mean something here. */
typedef struct _SYSTEM_INFO {
  DWORD dwPageSize;
  DWORD_PTR dwActiveProcessorMask;
  DWORD dwNumberOfProcessors;
  DWORD dwAllocationGranularity;
} SYSTEM_INFO;

#define MAKEWORD(low, high) ((WORD)((BYTE)(low) | (BYTE)(high) << 8))
#define CONTAINING_RECORD(address, type, field) ((type*)((char*)(address) - offsetof(type, field)))
#define UNREFERENCED_PARAMETER(parameter) ((void)(parameter))
#define _countof(array) (sizeof(array) / sizeof((array)[0]))
#define RtlZeroMemory(memory, size) memset((void*)(memory), 0, size)
#define RtlCopyMemory memcpy
#define ZeroMemory RtlZeroMemory
#define CopyMemory RtlCopyMemory

/* These take any integer type, since `long` is not LONG here. */
#define InterlockedIncrement(target) __sync_add_and_fetch(target, 1)
#define InterlockedDecrement(target) __sync_sub_and_fetch(target, 1)
#define InterlockedExchangeAdd(target, value) __sync_fetch_and_add(target, value)
#define InterlockedExchangeAdd64 InterlockedExchangeAdd
#define InterlockedCompareExchange(target, value, expected) \
  __sync_val_compare_and_swap(target, expected, value)

#if defined(NOMINMAX)
#elif defined(__cplusplus)
/* Macros would break the C++ library's headers. */
template <class A, class B>
constexpr auto min(A a, B b) -> decltype(true ? A(a) : B(b)) { return b < a ? b : a; }
template <class A, class B>
constexpr auto max(A a, B b) -> decltype(true ? A(a) : B(b)) { return a < b ? b : a; }
#else
#define min(a, b) ((b) < (a) ? (b) : (a))
#define max(a, b) ((a) < (b) ? (b) : (a))
#endif

#define ERROR_SUCCESS 0
#define ERROR_INVALID_HANDLE 6
#define ERROR_NOT_ENOUGH_MEMORY 8
#define ERROR_NOT_SUPPORTED 50
#define ERROR_INVALID_PARAMETER 87
#define ERROR_ABANDONED_WAIT_0 735
#define ERROR_OPERATION_ABORTED 995
#define ERROR_IO_INCOMPLETE 996
#define ERROR_IO_PENDING 997
WEFT_API DWORD GetLastError(void);
WEFT_API void SetLastError(DWORD error);

#define INVALID_HANDLE_VALUE ((HANDLE)(LONG_PTR)-1)
WEFT_API BOOL CloseHandle(HANDLE handle);

/* name must be null. */
WEFT_API HANDLE CreateEvent(void* security, BOOL manualReset, BOOL initiallySet, const void* name);
#define CreateEventA CreateEvent
#define CreateEventW CreateEvent
WEFT_API BOOL SetEvent(HANDLE event);
WEFT_API BOOL ResetEvent(HANDLE event);

/* flags must be 0. The handle can be waited for and closed; the thread's result is dropped. */
typedef DWORD (*LPTHREAD_START_ROUTINE)(LPVOID argument);
WEFT_API HANDLE CreateThread(void* security, SIZE_T stackSize, LPTHREAD_START_ROUTINE routine,
                             LPVOID argument, DWORD flags, DWORD* threadId);

/* For events and threads. */
#define WAIT_OBJECT_0 0u
#define WAIT_TIMEOUT 258u
#define WAIT_FAILED 0xFFFFFFFFu
WEFT_API DWORD WaitForSingleObject(HANDLE handle, DWORD timeout);
WEFT_API DWORD WaitForMultipleObjects(DWORD count, const HANDLE* handles, BOOL waitForAll,
                                      DWORD timeout);
WEFT_API void Sleep(DWORD milliseconds);

/* file is an overlapped file of NetworkDirect or WinVerbs. concurrency is ignored. */
WEFT_API HANDLE CreateIoCompletionPort(HANDLE file, HANDLE existingPort, ULONG_PTR key,
                                       DWORD concurrency);
WEFT_API BOOL GetQueuedCompletionStatus(HANDLE port, DWORD* bytes, ULONG_PTR* key,
                                        OVERLAPPED** overlapped, DWORD timeout);
WEFT_API BOOL PostQueuedCompletionStatus(HANDLE port, DWORD bytes, ULONG_PTR key,
                                         OVERLAPPED* overlapped);
WEFT_API BOOL GetOverlappedResult(HANDLE file, OVERLAPPED* overlapped, DWORD* bytes, BOOL wait);
#define HasOverlappedIoCompleted(overlapped) \
  ((HRESULT)__atomic_load_n(&(overlapped)->Internal, __ATOMIC_ACQUIRE) != STATUS_PENDING)

/* There is one heap, that of malloc. */
#define HEAP_ZERO_MEMORY 8
WEFT_API HANDLE GetProcessHeap(void);
WEFT_API LPVOID HeapAlloc(HANDLE heap, DWORD flags, SIZE_T size);
WEFT_API BOOL HeapFree(HANDLE heap, DWORD flags, LPVOID memory);

WEFT_API BOOL QueryPerformanceCounter(LARGE_INTEGER* count);
WEFT_API BOOL QueryPerformanceFrequency(LARGE_INTEGER* frequency);
WEFT_API BOOL GetSystemTimes(FILETIME* idleTime, FILETIME* kernelTime, FILETIME* userTime);
WEFT_API void GetSystemInfo(SYSTEM_INFO* info);
