/* The STATUS_ codes that NetworkDirect and WinVerbs can give. */
#pragma once

#include "../status.h"
