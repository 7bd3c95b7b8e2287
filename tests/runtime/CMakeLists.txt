weft_test_program(runtime_test SOURCES lanes_test.cpp shared_memory_test.cpp USES conformance_fixture)
weft_test(runtime_test COMMAND ${WEFT_COMMAND} run -- $<TARGET_FILE:runtime_test> LABELS sanitize threads)
