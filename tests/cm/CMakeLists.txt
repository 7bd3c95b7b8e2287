weft_unit_test(cm_test SOURCES machine_test.cpp mad_test.cpp simulation_test.cpp USES weft_cm weft_wire)
target_compile_definitions(cm_test PRIVATE WEFT_CAPTURES="${PROJECT_SOURCE_DIR}/tests/wire/captures")
