/* Programs include this for exit(). */
#pragma once

#include "windows.h"
