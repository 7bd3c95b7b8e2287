# Defines the targets weft::nd, weft::winverbs and weft::win32.

function(_weft_import api library)
  get_filename_component(prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(weft::${api} SHARED IMPORTED)
  set_target_properties(weft::${api} PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/${library}"
    IMPORTED_SONAME "${library}"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include/weft/${api};${prefix}/include"
    INTERFACE_LINK_LIBRARIES "${ARGN}")
endfunction()

if(NOT TARGET weft::nd)
  _weft_import(nd libweft.so.0)
  _weft_import(winverbs libweft.so.0)
  _weft_import(win32 libweft-win32.so.0 weft::nd)
endif()
