// Objects that a program never destroyed.
#pragma once

#include "engine/context.h"

namespace weft::engine {

enum class Ending : bool { kContextClosed, kProcessExits };

void check_for_leaks(const Context& context, Ending ending);

}  // namespace weft::engine
