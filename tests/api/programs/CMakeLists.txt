weft_pytest(api_programs test_programs.py NEEDS api_tests hello_nd1 hello_nd2 hello_winverbs)
weft_pytest(api_packaging test_packaging.py)
weft_pytest(api_partitions test_partitions.py LABELS sanitize threads NEEDS api_tests)
