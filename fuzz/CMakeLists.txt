# libFuzzer targets; they need clang.

# surefuse_fuzzer(NAME PATTERN...): the sources under src/ that match are compiled again, with the sanitizers.
# The library gives the rest.
function(surefuse_fuzzer name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp ${sources})
  target_link_libraries(${name}_fuzzer PRIVATE surefuse_options libsurefuse)
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(${name}_fuzzer PRIVATE ${sanitizers} -D_GLIBCXX_ASSERTIONS -gline-tables-only)
  target_link_options(${name}_fuzzer PRIVATE ${sanitizers})
endfunction()

surefuse_fuzzer(ptx sim/*.cpp)
surefuse_fuzzer(fat_binary intercept/fat_binary.cpp intercept/cubin.cpp)
surefuse_fuzzer(fuse graph/*.cpp text/*.cpp support/encoding.cpp support/suggest.cpp)
surefuse_fuzzer(files files/*.cpp runtime/cache/entry.cpp runtime/native/launch_file.cpp support/layout.cpp)
