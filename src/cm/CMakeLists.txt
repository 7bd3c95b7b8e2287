weft_layer(weft_cm SOURCES arrivals.cpp commands.cpp machine.cpp USES weft_mad)
