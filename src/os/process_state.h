// Facts about this process. Each gives the cautious answer if it cannot tell.
#pragma once

namespace weft::os {

// Whether any thread besides the caller is the program's, and not one of weft's own.
bool program_has_other_threads();

// Whether mlock, io_uring or a driver may hold any of its pages in place.
bool any_pages_pinned();

// `capability` is one of the CAP_* numbers.
bool has_capability(int capability);

}  // namespace weft::os
