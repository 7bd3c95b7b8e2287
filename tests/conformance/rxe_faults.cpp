// Where Soft-RoCE (Linux 6.1, rdma-core 44) differs from hardware. These cases are skipped there,
// unless the suite is given --run-rxe-faults.
#include <fnmatch.h>

#include "conformance/fixture.h"

namespace weft::test {
namespace {

struct RxeFault {
  const char* description;
  std::vector<const char*> cases;  // Shell patterns.
};

const RxeFault kRxeFaults[] = {
    {"is too slow under emulation, and lacks the memory", {"Huge.*"}},
};

}  // namespace

const char* rxe_fault_in(const std::string& case_name) {
  for (const RxeFault& fault : kRxeFaults) {
    for (const char* pattern : fault.cases) {
      if (fnmatch(pattern, case_name.c_str(), 0) == 0) return fault.description;
    }
  }
  return nullptr;
}

}  // namespace weft::test
