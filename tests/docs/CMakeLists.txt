weft_pytest(docs test_commands.py NEEDS hello_nd2 mpi_check TIMEOUT 600)
set_tests_properties(docs PROPERTIES PROCESSORS 2)  # Some of the programs spin.
