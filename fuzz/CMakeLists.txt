# libFuzzer targets; they need clang. Each compiles the sources that it covers again, with the sanitizers.

file(GLOB_RECURSE simulator_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/sim/*.cpp)
add_executable(ptx_fuzzer ptx_fuzzer.cpp ${simulator_sources} ${PROJECT_SOURCE_DIR}/src/support/format.cpp)
target_link_libraries(ptx_fuzzer PRIVATE surefuse_options)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(ptx_fuzzer PRIVATE ${sanitizers} -D_GLIBCXX_ASSERTIONS -gline-tables-only)
target_link_options(ptx_fuzzer PRIVATE ${sanitizers})

file(GLOB language_sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/src/graph/*.cpp ${PROJECT_SOURCE_DIR}/src/graph/functions/*.cpp
  ${PROJECT_SOURCE_DIR}/src/text/*.cpp)
list(FILTER language_sources EXCLUDE REGEX "text/program.cpp$")  # it reads files
foreach(name encoding format suggest)
  list(APPEND language_sources ${PROJECT_SOURCE_DIR}/src/support/${name}.cpp)
endforeach()
add_executable(fuse_fuzzer fuse_fuzzer.cpp ${language_sources})
target_link_libraries(fuse_fuzzer PRIVATE surefuse_options)
target_compile_options(fuse_fuzzer PRIVATE ${sanitizers} -D_GLIBCXX_ASSERTIONS -gline-tables-only)
target_link_options(fuse_fuzzer PRIVATE ${sanitizers})
