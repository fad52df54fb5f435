# The Python package. `pip install .` comes here through scikit-build-core. Any other build leaves a package
# that works with PYTHONPATH=BUILD/python, and whose modules are links to the sources.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(surefuse_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(surefuse_python PRIVATE surefuse_options libsurefuse)
target_link_options(surefuse_python PRIVATE LINKER:--exclude-libs,ALL)
set(package ${CMAKE_CURRENT_BINARY_DIR}/surefuse)
set_target_properties(surefuse_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS surefuse_python DESTINATION surefuse COMPONENT python)
  install(TARGETS surefuse DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  install(TARGETS surefuse_simulate surefuse_capture DESTINATION ${SKBUILD_DATA_DIR}/${SUREFUSE_STAND_IN_FOLDER}
          COMPONENT python)
  return()
endif()

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/surefuse surefuse/*)
list(REMOVE_ITEM modules __pycache__)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/surefuse/${module} ${package}/${module} SYMBOLIC)
endforeach()

# PyTorch finds its backends through the metadata that pip would write.
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml entry_point REGEX "^surefuse = ")
string(REPLACE "\"" "" entry_point "${entry_point}")
file(WRITE ${package}.dist-info/entry_points.txt "[torch_dynamo_backends]\n${entry_point}\n")
file(WRITE ${package}.dist-info/METADATA "Metadata-Version: 2.1\nName: surefuse\nVersion: ${PROJECT_VERSION}\n")
