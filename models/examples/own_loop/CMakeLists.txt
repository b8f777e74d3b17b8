cmake_minimum_required(VERSION 3.22)
project(own_loop LANGUAGES CXX)

find_package(weft REQUIRED)

add_executable(own_loop own_loop.cpp)
target_link_libraries(own_loop PRIVATE weft::weft)
