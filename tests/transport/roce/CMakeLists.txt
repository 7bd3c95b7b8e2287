# Optimised, unlike other tests: its worth is in the number of seeds.
add_executable(roce_simulation simulation/flow.cpp simulation/main.cpp simulation/node.cpp)
target_include_directories(roce_simulation PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(roce_simulation PRIVATE weft_roce)
set_target_properties(roce_simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
weft_test(roce_simulation COMMAND roce_simulation 2000 LABELS sanitize)
weft_test(roce_simulation_long COMMAND roce_simulation 200000 2001 LABELS full TIMEOUT 3600)

weft_unit_test(roce_protocol_test SOURCES protocol_test.cpp simulation/node.cpp USES weft_roce)

weft_pytest(roce_hosts test_hosts.py)
weft_pytest(roce_rxe test_rxe.py ARGUMENTS -k "not slow" NEEDS api_tests TIMEOUT 900)
weft_pytest(roce_rxe_faults test_rxe.py ARGUMENTS -k slow LABELS full TIMEOUT 900)
