weft_test_program(chaos_test SOURCES main.cpp over_sockets.cpp over_verbs.cpp round.cpp
  USES weft_test_support weft_broker_client)

function(weft_chaos name flags)
  set(run ${WEFT_COMMAND} run ${flags} -- $<TARGET_FILE:chaos_test>)
  weft_test(chaos_${name} COMMAND ${run} --rounds 20 ${ARGN})
  weft_test(chaos_${name}_long COMMAND ${run} --rounds 1000 LABELS full TIMEOUT 1800)
endfunction()

weft_chaos(auto --transport=auto LABELS sanitize)
weft_chaos(ring --transport=ring)
weft_chaos(roce --transport=roce LABELS sanitize)
weft_chaos(sdp --sdp)
