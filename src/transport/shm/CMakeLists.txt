weft_layer(weft_shm
  SOURCES adoption.cpp bulk_copy.cpp connection.cpp direct_access.cpp doorbell.cpp inspect.cpp link.cpp peer.cpp
          peer_memory.cpp request_server.cpp transport.cpp
  USES weft_engine weft_broker_client)
