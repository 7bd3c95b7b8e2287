weft_unit_test(packet_test SOURCES crc32_test.cpp packet_test.cpp USES weft_wire)
target_compile_definitions(packet_test PRIVATE WEFT_CAPTURES="${CMAKE_CURRENT_SOURCE_DIR}/captures")
