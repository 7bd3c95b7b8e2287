add_executable(ndperf link.cpp main.cpp measure.cpp)
target_link_libraries(ndperf PRIVATE weft::nd)
set_target_properties(ndperf PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../${WEFT_LIB_DIR}")
weft_ship(ndperf ${WEFT_BIN_DIR})
