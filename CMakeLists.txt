cmake_minimum_required(VERSION 3.22)
project(Surefuse VERSION 0.1.0 LANGUAGES CXX)

option(SUREFUSE_BUILD_TESTS "Build the tests" ON)
option(SUREFUSE_BUILD_FUZZERS "Build the fuzzers, with clang" OFF)
option(SUREFUSE_BUILD_PYTHON "Build the Python package, with nanobind" OFF)
option(SUREFUSE_WERROR "Treat warnings as errors" OFF)
set(SUREFUSE_SANITIZE "" CACHE STRING "Sanitizers to build everything with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
if(SUREFUSE_SANITIZE)
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=${SUREFUSE_SANITIZE} -fno-sanitize-recover=all -g1")
  set(CMAKE_CXX_FLAGS_RELEASE -O1)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED)
find_package(fmt REQUIRED)

include(cmake/Folders.cmake)
set_source_files_properties(src/support/version.cpp PROPERTIES
  COMPILE_DEFINITIONS SUREFUSE_VERSION="${PROJECT_VERSION}")

# In the order of the pipeline, which is also the order in which they may include each other.
set(SUREFUSE_FOLDERS support graph text plan reference files fuse schedule lower emit sim backend check runtime diff
  intercept)
foreach(folder IN LISTS SUREFUSE_FOLDERS)
  surefuse_folder(${folder})
endforeach()
target_link_libraries(surefuse_backend PRIVATE OpenMP::OpenMP_CXX)
# Most tests run kernels in the simulator, so it is optimized in every build. It also changes the rounding mode.
target_compile_options(surefuse_sim PRIVATE -O2 -ftree-vectorize -frounding-math)

surefuse_library(${SUREFUSE_FOLDERS})
surefuse_command()
include(cmake/StandIns.cmake)
include(cmake/Install.cmake)

file(GLOB_RECURSE device_helpers CONFIGURE_DEPENDS src/emit/device/*.h)
set(embedded_helpers ${PROJECT_BINARY_DIR}/generated/device_files.cpp)
add_custom_command(OUTPUT ${embedded_helpers}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/src/emit/device -DOUTPUT=${embedded_helpers}
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${device_helpers} cmake/Embed.cmake VERBATIM)
target_sources(surefuse_emit PRIVATE ${embedded_helpers})

if(SUREFUSE_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  surefuse_test_support()
  surefuse_tests(support support)
  surefuse_tests(graph graph text support)
  surefuse_tests(text text graph support)
  surefuse_tests(reference reference text graph support)
  surefuse_tests(files files reference graph support)
  surefuse_tests(sim sim backend emit plan graph support)
  surefuse_tests(conformance sim backend emit plan graph support)
  surefuse_tests(emit)
  add_executable(measure_functions tests/measure_functions/main.cpp)
  target_link_libraries(measure_functions PRIVATE surefuse_testing libsurefuse)
  surefuse_tests(backend backend sim emit plan graph support)
  find_path(SUREFUSE_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
  if(SUREFUSE_CUDA_INCLUDE)  # only to check our own declarations of the driver API
    target_include_directories(backend_tests SYSTEM PRIVATE ${SUREFUSE_CUDA_INCLUDE})
    target_compile_definitions(backend_tests PRIVATE SUREFUSE_HAS_CUDA_HEADER)
  endif()
  surefuse_hip_tests()
  surefuse_tests(check cli)
  surefuse_tests(runtime)
  surefuse_tests(diff)
  surefuse_tests(cli cli)
  add_dependencies(cli_tests surefuse)
  surefuse_intercept_tests()
  surefuse_tests(compiler)
  surefuse_tests(random)
  surefuse_project_tests()
  add_executable(host_costs benchmarks/host_costs.cpp)
  target_link_libraries(host_costs PRIVATE surefuse_options libsurefuse)
  add_subdirectory(examples/llama)
endif()

if(SUREFUSE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(SUREFUSE_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()
