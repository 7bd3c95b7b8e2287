find_package(CLI11 REQUIRED)

add_executable(weft
  doctor.cpp env.cpp environment.cpp installation.cpp main.cpp parser.cpp probes.cpp run.cpp
  settings.cpp)
target_link_libraries(weft PRIVATE weft_net CLI11::CLI11)
file(RELATIVE_PATH private_dir /${WEFT_BIN_DIR} /${WEFT_PRIVATE_DIR})
target_compile_definitions(weft PRIVATE WEFT_PRIVATE_DIR_FROM_COMMAND="${private_dir}")
weft_ship(weft ${WEFT_BIN_DIR})

# CLI11 is slow to compile and runs once, so it is kept apart and not optimised.
set_source_files_properties(parser.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
