weft_test_program(cluster_suite
  SOURCES cluster.cpp fault_test.cpp injection_test.cpp partition_test.cpp strict_test.cpp
  USES weft_test_support)
target_compile_definitions(cluster_suite PRIVATE WEFT_COMMAND="${WEFT_COMMAND}")
foreach(transport auto roce)
  weft_test(cluster_${transport} LABELS sanitize
    COMMAND ${WEFT_COMMAND} run --transport ${transport} -- $<TARGET_FILE:cluster_suite>)
endforeach()

weft_pytest(cluster_commands test_commands.py NEEDS gallery)
weft_pytest(cluster_programs test_programs.py)
