# It brings its own malloc(), as the sanitizers do.
if(WEFT_SANITIZE)
  return()
endif()

weft_test_program(exhaustion_test
  SOURCES limits_test.cpp shortage.cpp shortage_test.cpp ../conformance/fixture.cpp
          ../conformance/rxe_faults.cpp
  USES weft_test_support)
# It defines libc's functions, and so must not see all of libc's declarations of them.
set_source_files_properties(shortage.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(program $<TARGET_FILE:exhaustion_test>)
weft_test(exhaustion_auto COMMAND ${WEFT_COMMAND} run -- ${program} ENVIRONMENT WEFT_LOG=off)
weft_test(exhaustion_roce ENVIRONMENT WEFT_LOG=off LABELS full
  COMMAND ${WEFT_COMMAND} run --transport roce -- ${program}
          --gtest_filter=Shortages.*:*.QueuePairs:*.Multicast*)
