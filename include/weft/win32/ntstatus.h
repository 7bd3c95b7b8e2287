/* The STATUS_ codes that NetworkDirect and WinVerbs can give. */
#pragma once

#include <weft/status.h>
