/* IUnknown and IClassFactory come with <windows.h>. */
#pragma once

#include "windows.h"
