weft_layer(weft_fabric
  SOURCES call_faults.cpp fault_plan.cpp findings.cpp home.cpp journal.cpp rate.cpp tenancy.cpp topology.cpp topology_file.cpp
  USES weft_os)
