weft_layer(weft_runtime
  SOURCES instance.cpp node.cpp progress.cpp
  USES weft_engine weft_shm)
