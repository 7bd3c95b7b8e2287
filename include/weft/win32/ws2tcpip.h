/* IPv6 addresses come with <winsock2.h>. */
#pragma once

#include "winsock2.h"
