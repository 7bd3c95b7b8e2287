# Most of the engine is tested from outside, by the conformance suite. These are the parts that a
# program cannot see or cannot reach on purpose.
weft_unit_test(engine_test SOURCES arithmetic_test.cpp keys_test.cpp route_header_test.cpp USES weft_engine)
