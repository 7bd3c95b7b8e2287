weft_layer(weft_runtime
  SOURCES instance.cpp node.cpp progress.cpp traffic_log.cpp
  USES weft_engine weft_roce weft_shm)
