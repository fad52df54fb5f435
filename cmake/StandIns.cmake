# The libraries that `surefuse simulate` and `surefuse capture` put in the place of CUDA's. The command looks for
# them in libexec/surefuse, beside itself or beside its folder.

set(SUREFUSE_STAND_IN_FOLDER libexec/surefuse)

# surefuse_stand_in(NAME): the sources under src/stand_ins/NAME become libsurefuse_NAME.so.
function(surefuse_stand_in name)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/stand_ins/${name}/*.cpp)
  add_library(surefuse_${name} MODULE ${sources})
  set_target_properties(surefuse_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SUREFUSE_STAND_IN_FOLDER})
  target_link_libraries(surefuse_${name} PRIVATE surefuse_options libsurefuse)
  target_precompile_headers(surefuse_${name} REUSE_FROM surefuse_support)
  # It is loaded into other people's programs, so it must export nothing of its own, and bring no library that
  # could take the place of theirs.
  target_link_options(surefuse_${name} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:-soname,libcuda.so.1,--exclude-libs,ALL,--gc-sections,--as-needed,-Bsymbolic
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/stand_ins/exports.map)
  add_dependencies(surefuse surefuse_${name})
endfunction()

surefuse_stand_in(simulate)
surefuse_stand_in(capture)

# The list of CUDA's functions becomes a weak definition of each, and a linker script that names their twins.
set(list_file ${PROJECT_SOURCE_DIR}/src/stand_ins/simulate/functions.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list_file})
file(STRINGS ${list_file} lines REGEX "^[^#]")
string(REPLACE " " ";" functions "${lines}")
set(twins ${functions})
list(FILTER twins INCLUDE REGEX "[+]")
list(TRANSFORM twins REPLACE "(.+)[+](.+)" "\\1_\\2 = \\1")
list(JOIN twins ";\n" twins)
list(TRANSFORM functions REPLACE "^([^+]+).*" "SUREFUSE_FUNCTION(\\1)")
list(JOIN functions "\n" functions)
file(CONFIGURE OUTPUT generated/cuda_functions.inc CONTENT "${functions}\n")
file(CONFIGURE OUTPUT generated/cuda_twins.ld CONTENT "${twins};\n")
target_link_options(surefuse_simulate PRIVATE ${PROJECT_BINARY_DIR}/generated/cuda_twins.ld)

# `capture` depends on an empty library. The command links NVIDIA's driver beside it under that name.
file(CONFIGURE OUTPUT generated/empty.cpp CONTENT "")
add_library(surefuse_driver SHARED ${PROJECT_BINARY_DIR}/generated/empty.cpp)
add_dependencies(surefuse_capture surefuse_driver)
target_link_options(surefuse_capture PRIVATE
  LINKER:--push-state,--no-as-needed,$<TARGET_FILE:surefuse_driver>,--pop-state)
set_target_properties(surefuse_capture PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
