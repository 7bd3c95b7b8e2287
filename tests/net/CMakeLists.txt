weft_unit_test(net_test SOURCES fault_link_test.cpp settings_test.cpp socket_test.cpp USES weft_net)
