weft_layer(weft_net
  SOURCES capture.cpp fault_link.cpp gateway.cpp inspect.cpp network.cpp pool.cpp settings.cpp
          udp_link.cpp
  USES weft_fabric weft_wire)
