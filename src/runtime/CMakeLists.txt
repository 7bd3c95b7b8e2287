weft_layer(weft_runtime
  SOURCES cluster.cpp doubts.cpp instance.cpp lanes.cpp node.cpp node_testing.cpp pacer.cpp
          progress.cpp traffic_log.cpp
  USES weft_engine weft_roce weft_shm)
