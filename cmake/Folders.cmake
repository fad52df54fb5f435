# Each folder of src/ is an object library, and each folder of tests/ a test program, so that work on
# one stage builds only that stage and the ones before it.

add_library(surefuse_options INTERFACE)
target_include_directories(surefuse_options INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_BINARY_DIR}/generated)
foreach(headers IN ITEMS fmt::fmt-header-only CLI11::CLI11 nlohmann_json::nlohmann_json)
  target_include_directories(surefuse_options SYSTEM INTERFACE $<TARGET_PROPERTY:${headers},INTERFACE_INCLUDE_DIRECTORIES>)
endforeach()
target_compile_features(surefuse_options INTERFACE cxx_std_20)
# The reference and the simulator must round each operation as it is written.
target_compile_options(surefuse_options INTERFACE
  -ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>  # false alarms on std::optional
  $<$<BOOL:${SUREFUSE_WERROR}>:-Werror>)
# At -O2, GCC finds these in its own string and vector code.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE MATCHES "^Rel")
  target_compile_options(surefuse_options INTERFACE
    -Wno-restrict -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread)
endif()
# fmt's assertions would need its compiled library.
target_compile_options(surefuse_options INTERFACE -DNDEBUG)
target_link_libraries(surefuse_options INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# Most of a small source's time goes into these. A compiler cache does better without them.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()
set(SUREFUSE_COMMON_HEADERS
  <algorithm> <array> <cmath> <functional> <map> <memory> <mutex> <optional> <set> <span> <string> <variant> <vector>
  <fmt/core.h>)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/support/format.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# surefuse_folder(NAME): the sources under src/NAME become the target surefuse_NAME.
function(surefuse_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  if(sources)
    add_library(surefuse_${name} OBJECT ${sources})
    target_link_libraries(surefuse_${name} PUBLIC surefuse_options)
    if(name MATCHES "^(support|sim|backend)$")  # the last two have flags of their own
      target_precompile_headers(surefuse_${name} PRIVATE ${SUREFUSE_COMMON_HEADERS})
    else()
      target_precompile_headers(surefuse_${name} REUSE_FROM surefuse_support)
    endif()
  endif()
endfunction()

# surefuse_library(FOLDER...): the folders' objects become libsurefuse.a.
function(surefuse_library)
  add_library(libsurefuse STATIC)
  add_library(Surefuse::surefuse ALIAS libsurefuse)
  set_target_properties(libsurefuse PROPERTIES OUTPUT_NAME surefuse EXPORT_NAME surefuse)
  foreach(folder IN LISTS ARGN)
    if(TARGET surefuse_${folder})
      target_sources(libsurefuse PRIVATE $<TARGET_OBJECTS:surefuse_${folder}>)
    endif()
  endforeach()
  target_include_directories(libsurefuse INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(libsurefuse INTERFACE cxx_std_20)
  target_link_libraries(libsurefuse PRIVATE OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

# surefuse_command(): src/main.cpp and src/cli become the program `surefuse`.
function(surefuse_command)
  surefuse_folder(cli)
  add_executable(surefuse ${PROJECT_SOURCE_DIR}/src/main.cpp)
  target_link_libraries(surefuse PRIVATE surefuse_cli libsurefuse)
endfunction()

# surefuse_test_support(): tests/testing becomes an archive, so a test links only the parts that it calls.
function(surefuse_test_support)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/testing/*.cpp)
  add_library(surefuse_testing STATIC ${sources})
  target_include_directories(surefuse_testing PUBLIC ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(surefuse_testing PUBLIC surefuse_options GTest::gmock)
  # Tests spend their time in the library and in compilers; optimizing them only slows the build. A precompiled
  # header serves only sources with the same flags, and a program would get -fPIE.
  target_compile_options(surefuse_testing PUBLIC -O0 -fPIC)
  target_precompile_headers(surefuse_testing PRIVATE ${SUREFUSE_COMMON_HEADERS} <gmock/gmock.h>)
endfunction()

# surefuse_tests(NAME [FOLDER...]): the sources under tests/NAME become NAME_tests, linked with the folders, or
# without any with the whole library. `cli` brings the library with it.
function(surefuse_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${name}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${name}_tests ${sources})
  foreach(folder IN LISTS ARGN)
    if(TARGET surefuse_${folder})
      target_link_libraries(${name}_tests PRIVATE surefuse_${folder})
    endif()
  endforeach()
  target_link_libraries(${name}_tests PRIVATE surefuse_testing GTest::gtest_main)
  if(NOT ARGN OR "cli" IN_LIST ARGN)
    target_link_libraries(${name}_tests PRIVATE libsurefuse)
  endif()
  target_link_options(${name}_tests PRIVATE LINKER:--gc-sections)
  target_precompile_headers(${name}_tests REUSE_FROM surefuse_testing)
  add_test(NAME ${name} COMMAND ${name}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT SUREFUSE_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel_cache)
endfunction()

# surefuse_hip_tests(): tests/hip, with a stand-in for the runtime and, if there is one, HIP's header to compare with.
function(surefuse_hip_tests)
  surefuse_tests(hip cli)
  target_sources(hip_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests/random/generator.cpp)
  add_library(hip_stand_in MODULE ${PROJECT_SOURCE_DIR}/tests/hip_stand_in/stand_in.cpp)
  target_include_directories(hip_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(hip_stand_in PRIVATE surefuse_options)
  add_dependencies(hip_tests hip_stand_in)
  target_compile_definitions(hip_tests PRIVATE SUREFUSE_HIP_STAND_IN="$<TARGET_FILE:hip_stand_in>")
  find_path(SUREFUSE_HIP_INCLUDE hip/hip_runtime_api.h
    HINTS ${PROJECT_SOURCE_DIR}/.venv/gpu-tools ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include)
  if(SUREFUSE_HIP_INCLUDE)
    target_include_directories(hip_tests SYSTEM PRIVATE ${SUREFUSE_HIP_INCLUDE})
    target_compile_definitions(hip_tests PRIVATE SUREFUSE_HAS_HIP_HEADER)
  endif()
endfunction()

# surefuse_intercept_tests(): tests/intercept, with CUDA's headers to compare with if there are any.
function(surefuse_intercept_tests)
  surefuse_tests(intercept cli)
  add_dependencies(intercept_tests surefuse)
  if(SUREFUSE_CUDA_INCLUDE)
    target_include_directories(intercept_tests SYSTEM PRIVATE ${SUREFUSE_CUDA_INCLUDE})
    target_compile_definitions(intercept_tests PRIVATE SUREFUSE_HAS_CUDA_HEADER)
  endif()
endfunction()

# surefuse_project_tests(): the installation, the scripts, the kept generated code and the manual's examples.
function(surefuse_project_tests)
  add_test(NAME install WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DGENERATOR=${CMAKE_GENERATOR}
            -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS} -P tests/install/install_test.cmake)
  add_test(NAME scripts WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND python3 tests/scripts/scripts_test.py)
  add_test(NAME generated_code WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND python3 scripts/generated_code.py $<TARGET_FILE:surefuse>)
  if(SUREFUSE_SANITIZE)  # a stand-in with a sanitizer cannot be loaded into a program without one
    set(left_out docs/reference/programs.md)
  endif()
  add_test(NAME manual WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND python3 scripts/run_manual.py $<TARGET_FILE:surefuse> ${left_out})
  set_tests_properties(install manual PROPERTIES ENVIRONMENT SUREFUSE_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel_cache)

  # Other builds compile these; this only gives clang-tidy their flags.
  file(GLOB others CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/cpp/*.cpp ${PROJECT_SOURCE_DIR}/fuzz/*.cpp)
  add_library(surefuse_others OBJECT EXCLUDE_FROM_ALL ${others})
  target_link_libraries(surefuse_others PRIVATE surefuse_options)
endfunction()
