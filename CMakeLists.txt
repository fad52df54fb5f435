cmake_minimum_required(VERSION 3.22)
project(Surefuse VERSION 0.1.0 LANGUAGES CXX)

option(SUREFUSE_BUILD_TESTS "Build the tests" ON)
option(SUREFUSE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

include(cmake/Folders.cmake)

foreach(folder support graph text plan reference fuse schedule lower emit sim backend runtime)
  surefuse_folder(${folder})
endforeach()

if(SUREFUSE_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  surefuse_tests(support support)
  surefuse_tests(graph graph text support)
  surefuse_tests(text text graph support)
  surefuse_tests(reference reference text graph support)
  surefuse_tests(sim sim support)
endif()
