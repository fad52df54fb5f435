# Read by find_package(Surefuse). Defines the target Surefuse::surefuse.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(OpenMP COMPONENTS CXX)

include(${CMAKE_CURRENT_LIST_DIR}/SurefuseTargets.cmake)
