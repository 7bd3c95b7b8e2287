weft_unit_test(shm_test SOURCES ring_test.cpp stream_detector_test.cpp USES weft_shm)
