weft_layer(weft_fabric
  SOURCES fault_plan.cpp home.cpp journal.cpp rate.cpp tenancy.cpp topology.cpp topology_file.cpp
  USES weft_os)
