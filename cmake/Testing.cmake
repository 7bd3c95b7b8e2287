# How tests are built and registered.

find_package(GTest REQUIRED)

# A GoogleTest program in <build>/tests. Tests are built unoptimised: that halves the build time.
function(weft_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;USES")
  add_executable(${name} ${ARG_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${ARG_USES} GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# The target weft_tests_<label> builds only what the tests with that label need: all that is shipped,
# and the targets that `words` name, bare or as $<TARGET_FILE:name>.
function(weft_build_for_label label words)
  if(NOT TARGET weft_tests_${label})
    add_custom_target(weft_tests_${label})
    add_dependencies(weft_tests_${label} weft_shipped)
  endif()
  foreach(word IN LISTS words)
    if(word MATCHES "<TARGET_FILE[A-Z_]*:([^>]+)>")
      add_dependencies(weft_tests_${label} ${CMAKE_MATCH_1})
    elseif(TARGET ${word})
      add_dependencies(weft_tests_${label} ${word})
    endif()
  endforeach()
endfunction()

# Registers a test. It gets a fabric of its own, and reports a skip by exiting with 77.
# Labels: `sanitize` also runs under ASan and UBSan, `threads` under TSan, `full` only in
# `scripts/test --full`. NEEDS lists targets that it uses but its command does not name.
function(weft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "TIMEOUT" "COMMAND;LABELS;ENVIRONMENT;NEEDS")
  if(NOT ARG_TIMEOUT)
    set(ARG_TIMEOUT 300)
  endif()
  string(MD5 fabric "${PROJECT_BINARY_DIR}/${name}")
  string(SUBSTRING ${fabric} 0 12 fabric)
  add_test(NAME ${name} COMMAND ${ARG_COMMAND})
  set_tests_properties(${name} PROPERTIES
    LABELS "${ARG_LABELS}" TIMEOUT ${ARG_TIMEOUT} SKIP_RETURN_CODE 77
    ENVIRONMENT "WEFT_FABRIC=test-${fabric};${ARG_ENVIRONMENT}")
  foreach(label IN LISTS ARG_LABELS)
    weft_build_for_label(${label} "${ARG_COMMAND};${ARG_ENVIRONMENT};${ARG_NEEDS}")
  endforeach()
endfunction()

# A GoogleTest program that tests one layer directly.
function(weft_unit_test name)
  weft_test_program(${name} ${ARGN})
  weft_test(${name} COMMAND ${name} LABELS unit sanitize)
endfunction()

# The system's Python, which is the one that sees Debian's python3-* packages.
find_program(WEFT_PYTHON python3 HINTS /usr/bin REQUIRED)

# A pytest file, with the fixtures of tests/conftest.py. ARGUMENTS go to pytest; the rest are those
# of weft_test.
function(weft_pytest name file)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "TIMEOUT" "ARGUMENTS;LABELS;ENVIRONMENT;NEEDS")
  weft_test(${name}
    COMMAND ${WEFT_PYTHON} -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/${file}
            --build=${PROJECT_BINARY_DIR} ${ARG_ARGUMENTS}
    TIMEOUT ${ARG_TIMEOUT} LABELS ${ARG_LABELS} ENVIRONMENT ${ARG_ENVIRONMENT} NEEDS ${ARG_NEEDS})
endfunction()
