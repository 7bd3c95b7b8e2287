# The kinds of target that weft builds.

# Adds each folder beneath `parent` that has a CMakeLists.txt, and searches those that have none.
function(weft_add_subdirectories parent)
  file(GLOB children LIST_DIRECTORIES true ${parent}/*)
  foreach(child IN LISTS children)
    if(EXISTS ${child}/CMakeLists.txt)
      add_subdirectory(${child})
    elseif(IS_DIRECTORY ${child})
      weft_add_subdirectories(${child})
    endif()
  endforeach()
endfunction()

# One layer of the architecture: a static library, private to the project.
function(weft_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;USES")
  add_library(${name} STATIC ${ARG_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PUBLIC ${ARG_USES})
endfunction()

# All that an installation holds.
add_custom_target(weft_shipped)

# Builds `target` into `folder` of the build tree, and installs it to the same place.
function(weft_ship target folder)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  install(TARGETS ${target} DESTINATION ${folder})
  add_dependencies(weft_shipped ${target})
endfunction()

# Makes the shared library `target` fit to live in other people's processes: it exports only what
# `version_script` lists, brings its own C++ runtime, and stays loaded, since it may own threads.
function(weft_guest_library target version_script)
  get_filename_component(script ${version_script} ABSOLUTE)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}"
    LINKER:--exclude-libs=ALL LINKER:--gc-sections LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  if(NOT WEFT_SANITIZE)
    target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES
    LINK_DEPENDS ${script} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
endfunction()

# A guest library that stands in for the system's lib<name>.so.1. It depends on its own unversioned
# name, which makes the loader hand it out for dlopen("lib<name>.so") too.
function(weft_drop_in_library target name version_script)
  weft_guest_library(${target} ${version_script})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1)
  weft_ship(${target} ${WEFT_PRIVATE_DIR})

  file(CONFIGURE OUTPUT ${target}_alias.c CONTENT "typedef int empty;\n")
  add_library(${target}_alias SHARED ${CMAKE_CURRENT_BINARY_DIR}/${target}_alias.c)
  set_target_properties(${target}_alias PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/alias)
  target_link_libraries(${target} PRIVATE
    -Wl,--push-state,--no-as-needed ${target}_alias -Wl,--pop-state)
endfunction()
