weft_layer(weft_shm
  SOURCES adoption.cpp bulk_copy.cpp connection.cpp direct_access.cpp doorbell.cpp inspect.cpp
          lane_work.cpp link.cpp orders.cpp peer.cpp peer_memory.cpp peers.cpp publication.cpp
          request_server.cpp shared_regions.cpp tap.cpp transport.cpp
  USES weft_engine weft_broker_client weft_roce)
