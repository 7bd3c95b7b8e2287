weft_test_program(chaos_test
  SOURCES chaos_test.cpp ../conformance/fixture.cpp ../conformance/rxe_faults.cpp
  USES weft_test_support weft_broker_client)

foreach(transport auto ring)
  set(chaos ${WEFT_COMMAND} run --transport ${transport} -- $<TARGET_FILE:chaos_test>)
  weft_test(chaos_${transport} COMMAND ${chaos} --gtest_repeat=8 --gtest_brief=1 LABELS sanitize)
endforeach()
