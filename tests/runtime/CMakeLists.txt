weft_test_program(lanes_test SOURCES lanes_test.cpp USES conformance_fixture)
weft_test(lanes_test COMMAND ${WEFT_COMMAND} run -- $<TARGET_FILE:lanes_test> LABELS sanitize threads)
