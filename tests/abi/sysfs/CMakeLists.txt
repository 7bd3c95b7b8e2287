weft_pytest(sysfs_view test_view.py)
