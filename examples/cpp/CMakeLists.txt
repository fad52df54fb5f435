# A project of its own, built against an installed Surefuse:
#
#   cmake -S examples/cpp -B build-example -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-example

cmake_minimum_required(VERSION 3.22)
project(Example LANGUAGES CXX)

find_package(Surefuse 0.2 REQUIRED)

add_executable(serve serve.cpp)
target_link_libraries(serve PRIVATE Surefuse::surefuse)

add_executable(rms_norm rms_norm.cpp)
target_link_libraries(rms_norm PRIVATE Surefuse::surefuse)
