/* DEFINE_GUID always defines its GUID. */
#pragma once

#include "windows.h"
