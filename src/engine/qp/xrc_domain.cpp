#include "engine/qp/xrc_domain.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

namespace weft::engine {

XrcDomain::XrcDomain(Context& owner, const ibv_xrcd_init_attr& request)
    : ibv_xrcd{&owner.context}, device_(owner.device()), id_(device_.new_handle()) {
  if (request.comp_mask >= IBV_XRCD_INIT_ATTR_RESERVED)
    os::fail(EOPNOTSUPP, "unknown comp_mask bits");
  if (request.comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS)) {
    os::fail(EINVAL, "comp_mask must name both fd and oflags");
  }
  if (request.fd != -1) {
    struct stat status {};
    os::check(fstat(request.fd, &status), "examine the XRC domain's file");
    file_ = {status.st_dev, status.st_ino};

    const auto& open = device_.xrc_domains;
    const auto same = std::find_if(open.begin(), open.end(),
                                   [&](const XrcDomain* other) { return other->file_ == file_; });
    if (same != open.end()) {
      if ((request.oflags & O_EXCL) != 0) os::fail(EINVAL, "that file has an XRC domain already");
      id_ = (*same)->id_;
    } else if ((request.oflags & O_CREAT) == 0) {
      os::fail(EAGAIN, "that file has no XRC domain in this process, and O_CREAT is not set");
    }
  }
  device_.xrc_domains.push_back(this);
}

XrcDomain::~XrcDomain() { std::erase(device_.xrc_domains, this); }

}  // namespace weft::engine
