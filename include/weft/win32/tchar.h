/* Microsoft's C runtime for wide text, as in a build with UNICODE defined.
 *
 * The printing functions take Microsoft's formats: %I64d, %Iu, a 32-bit %lu, and %s for text of
 * the function's own width (%S for the other). All write UTF-8, so they can share a stream. Define
 * WEFT_KEEP_PRINTF to keep the C library's printf and fprintf. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <strings.h>
#ifdef __cplusplus /* These would undo the macros below if they came later. */
#include <cstdio>
#include <cwchar>
#endif

#include "windows.h"

#define WEFT_WIDEN(text) L##text
#define _T(text) WEFT_WIDEN(text)
#define TEXT _T

#define _tcslen wcslen
#define _tcscmp wcscmp
#define _tcsicmp wcscasecmp
#define _wcsicmp wcscasecmp
#define _stricmp strcasecmp
#define _ttol(text) ((LONG)wcstol(text, NULL, 10))
#define _ttoi _ttol
#define _tfreopen WeftReopenWide
#define _fcloseall() fflush(NULL)

WEFT_API int WeftPrint(FILE* stream, const char* format, ...);
WEFT_API int WeftPrintWide(FILE* stream, const wchar_t* format, ...);
WEFT_API FILE* WeftReopenWide(const wchar_t* path, const wchar_t* mode, FILE* stream);
WEFT_API int WeftRunWideMain(int argc, char** argv, int (*wideMain)(int, wchar_t**));

#ifndef WEFT_KEEP_PRINTF
#undef printf
#undef fprintf
#define printf(...) WeftPrint(stdout, __VA_ARGS__)
#define fprintf(...) WeftPrint(__VA_ARGS__)
#endif
#undef wprintf
#undef fwprintf
#define wprintf(...) WeftPrintWide(stdout, __VA_ARGS__)
#define fwprintf(...) WeftPrintWide(__VA_ARGS__)
#define _tprintf wprintf
#define _ftprintf fwprintf

/* `int _tmain(int argc, TCHAR* argv[])` also defines a main that converts the arguments. */
#define wmain(...)                                      \
  weft_wide_main(int, wchar_t**);                       \
  int main(int argc, char** argv) {                     \
    return WeftRunWideMain(argc, argv, weft_wide_main); \
  }                                                     \
  int weft_wide_main(__VA_ARGS__)
#define _tmain wmain

/* Returns 0, or ERANGE and an empty string if the text does not fit. */
static inline int wcscpy_s(wchar_t* to, size_t room, const wchar_t* from) {
  const size_t length = wcslen(from);
  if (room > 0) to[0] = 0;
  if (length >= room) return ERANGE;
  wmemcpy(to, from, length + 1);
  return 0;
}

#ifdef __cplusplus
template <size_t kRoom>
int wcscpy_s(wchar_t (&to)[kRoom], const wchar_t* from) { return wcscpy_s(to, kRoom, from); }

namespace std { /* For std::printf and the like. */
using ::WeftPrint;
using ::WeftPrintWide;
}
#endif
