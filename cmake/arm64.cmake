# Cross-compiling for arm64 with Debian's g++-aarch64-linux-gnu: cmake --toolchain cmake/arm64.cmake

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)

find_program(WEFT_QEMU qemu-aarch64)
if(WEFT_QEMU)
  set(CMAKE_CROSSCOMPILING_EMULATOR ${WEFT_QEMU} -L /usr/aarch64-linux-gnu)
endif()
