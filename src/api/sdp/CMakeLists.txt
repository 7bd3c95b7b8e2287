weft_layer(weft_sdp_protocol
  SOURCES protocol/buffer.cpp protocol/byte_queue.cpp protocol/channel.cpp protocol/sink.cpp
          protocol/source.cpp protocol/stream.cpp protocol/wire.cpp
  USES weft_os)

# What the weft command shares with the library.
weft_layer(weft_sdp_rules SOURCES config/rules.cpp status/layout.cpp USES weft_os)
weft_layer(weft_sdp_survey SOURCES status/survey.cpp USES weft_sdp_rules)

weft_layer(weft_sdp_rdma
  SOURCES config/policy.cpp rdma/connection.cpp rdma/device.cpp rdma/door.cpp rdma/guard.cpp
          rdma/local_name.cpp rdma/reactor.cpp status/publisher.cpp
  USES weft_sdp_protocol weft_sdp_rules weft_api_common weft_fabric)

weft_layer(weft_sdp_socket
  SOURCES socket/epoll.cpp socket/partition.cpp socket/poll.cpp socket/process.cpp
          socket/readiness.cpp socket/release.cpp socket/setup.cpp socket/share.cpp
          socket/socket.cpp socket/stand_in.cpp socket/table.cpp socket/transfer.cpp socket/wait.cpp
  USES weft_sdp_rdma)

add_library(weft_sdp SHARED
  preload/data.cpp preload/descriptors.cpp preload/io_uring.cpp preload/programs.cpp
  preload/settings.cpp preload/sockets.cpp preload/waiting.cpp)
target_link_libraries(weft_sdp PRIVATE weft_sdp_socket)
# Fortified headers define the very functions that this library does. The others promise that
# pointers are not null, which the kernel does not ask.
target_compile_options(weft_sdp PRIVATE -U_FORTIFY_SOURCE -fno-delete-null-pointer-checks
  -Wno-ignored-attributes)
weft_guest_library(weft_sdp preload/exports.map)
set_target_properties(weft_sdp PROPERTIES OUTPUT_NAME weft-sdp INSTALL_RPATH "")
weft_ship(weft_sdp ${WEFT_PRIVATE_DIR})
