file(GLOB_RECURSE cases CONFIGURE_DEPENDS *_test.cpp)
weft_test_program(conformance_suite
  SOURCES fixture.cpp rxe_faults.cpp ${cases} USES weft_test_support)
