weft_pytest(scripts test_scripts.py)
weft_pytest(bench test_bench.py ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR})
