weft_pytest(api_programs test_programs.py NEEDS hello_nd1 hello_nd2 hello_winverbs)
weft_pytest(api_packaging test_packaging.py)
