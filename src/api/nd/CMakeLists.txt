weft_layer(weft_api_nd
  SOURCES adapter.cpp address_list.cpp connector.cpp exports.cpp memory.cpp provider.cpp queues.cpp
          v1_adapter.cpp v1_connector.cpp v1_queues.cpp
  USES weft_api_objects)
