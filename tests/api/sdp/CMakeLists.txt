weft_unit_test(sdp_protocol SOURCES rules_test.cpp stream_test.cpp wire_test.cpp
  USES weft_sdp_protocol weft_sdp_rules)

weft_pytest(sdp_calls test_calls.py)
weft_pytest(sdp_programs test_programs.py)
weft_pytest(sdp_fallback test_fallback.py)
weft_pytest(sdp_network test_network.py)
weft_pytest(sdp_partitions test_partitions.py)
weft_pytest(sdp_rxe test_rxe.py)
