/* The NetworkDirect service provider interface, versions 2 and 1.
 *
 * A method that takes an OVERLAPPED either fails at once and leaves it alone, or returns ND_PENDING
 * and completes it exactly once. An object that is not this library's, or belongs to another
 * adapter, gives ND_INVALID_PARAMETER_n for argument n. Every method is safe from any thread. */
#pragma once

#if __has_include(<winsock2.h>) /* The Win32 layer is in use. */
#include <winsock2.h>
#endif

#include <weft/com.h>
#include <weft/overlapped.h>
#include "nddef.h"
#include "ndstatus.h"

#include "ndspi_v2.h"
#include "ndspi_v1.h"
