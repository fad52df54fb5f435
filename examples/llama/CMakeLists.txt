# Part of Surefuse's own build, or a project of its own against an installed Surefuse:
#
#   cmake -S examples/llama -B build-llama -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-llama

cmake_minimum_required(VERSION 3.22)
project(Llama LANGUAGES CXX)

if(NOT TARGET Surefuse::surefuse)
  find_package(Surefuse 0.2 REQUIRED)
endif()
find_package(nlohmann_json 3 REQUIRED)

add_executable(llama llama.cpp)
target_link_libraries(llama PRIVATE Surefuse::surefuse nlohmann_json::nlohmann_json)
