# This folder also builds by itself, against an installed weft.
cmake_minimum_required(VERSION 3.16)
project(weft_hello CXX)

if(NOT TARGET weft::nd)
  find_package(weft REQUIRED)
endif()

add_executable(hello_nd2 nd2.cpp)
target_link_libraries(hello_nd2 PRIVATE weft::nd)

add_executable(hello_nd1 nd1.cpp)
target_link_libraries(hello_nd1 PRIVATE weft::nd)

add_executable(hello_winverbs winverbs.cpp)
target_link_libraries(hello_winverbs PRIVATE weft::winverbs)
