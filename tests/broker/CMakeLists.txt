weft_unit_test(broker_test SOURCES directory_test.cpp home_test.cpp USES weft_broker_client)
