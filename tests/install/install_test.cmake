# Installs the build in BUILD, then runs the installed command, and examples/cpp built against the installation.

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE output RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${ARGN} failed:\n${output}")
  endif()
  set(output ${output} PARENT_SCOPE)
endfunction()

set(scratch ${BUILD}/install_test)
file(REMOVE_RECURSE ${scratch})

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${scratch}/installed)
file(RENAME ${scratch}/installed ${scratch}/moved)  # nothing may rely on where it was installed

run(${scratch}/moved/bin/surefuse run examples/programs/scaled_add.fuse --dim N=5 --device cpu --verify)
if(NOT FLAGS MATCHES sanitize)
  run(${scratch}/moved/bin/surefuse simulate -- true)  # which needs its stand-in
endif()

run(${CMAKE_COMMAND} -S examples/cpp -B ${scratch}/example -G ${GENERATOR} -DCMAKE_PREFIX_PATH=${scratch}/moved
    -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS})
run(${CMAKE_COMMAND} --build ${scratch}/example)
run(${scratch}/example/rms_norm)
if(NOT output STREQUAL "0.20 1.40\n-1.00 1.00\n")
  message(FATAL_ERROR "the example printed:\n${output}")
endif()

# As docs/guides/embed-in-cpp.md ships it: the second run has only the exported kernels, and no compiler.
set(ENV{SUREFUSE_CACHE_DIR} ${scratch}/builder)
run(${scratch}/example/serve)
run(${scratch}/moved/bin/surefuse cache export ${scratch}/kernels.bin)
set(ENV{SUREFUSE_CACHE_DIR} ${scratch}/server)
set(ENV{SUREFUSE_CXX} no-compiler-here)
run(${scratch}/moved/bin/surefuse cache import ${scratch}/kernels.bin)
run(${scratch}/example/serve)
if(NOT output STREQUAL "0.25 0.25 0.25 0.25 0.03 0.09 0.24 0.64 \n")
  message(FATAL_ERROR "serve printed:\n${output}")
endif()

file(REMOVE_RECURSE ${scratch})
