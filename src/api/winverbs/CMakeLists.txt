weft_layer(weft_api_winverbs
  SOURCES attributes.cpp connect_endpoint.cpp datagram_endpoint.cpp device.cpp domain.cpp
          object.cpp provider.cpp queue_pair.cpp queues.cpp
  USES weft_api_objects)
