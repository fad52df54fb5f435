# Each folder of src/ is an object library, and each folder of tests/ a test program, so that work on
# one stage builds only that stage and the ones before it.

add_library(surefuse_options INTERFACE)
target_include_directories(surefuse_options INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_BINARY_DIR}/generated)
target_include_directories(surefuse_options SYSTEM INTERFACE
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_features(surefuse_options INTERFACE cxx_std_20)
# The reference and the simulator must round each operation as it is written.
target_compile_options(surefuse_options INTERFACE
  -ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
  $<$<BOOL:${SUREFUSE_WERROR}>:-Werror>)
# fmt's assertions would need its compiled library.
target_compile_options(surefuse_options INTERFACE -DNDEBUG)
target_link_libraries(surefuse_options INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# surefuse_folder(NAME): the sources under src/NAME become the target surefuse_NAME.
function(surefuse_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  if(sources)
    add_library(surefuse_${name} OBJECT ${sources})
    target_link_libraries(surefuse_${name} PUBLIC surefuse_options)
  endif()
endfunction()

# surefuse_tests(NAME FOLDER...): the sources under tests/NAME become NAME_tests, linked with the folders.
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
  target_link_libraries(${name}_tests PRIVATE surefuse_options GTest::gmock GTest::gtest_main)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Tests spend their time in the library and in compilers; optimizing them only slows the build.
  target_compile_options(${name}_tests PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
