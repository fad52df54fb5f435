# `cmake --install`: the command with its stand-ins, the library, the public headers, and what find_package(Surefuse) reads.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Surefuse)

install(TARGETS surefuse)
install(TARGETS surefuse_simulate surefuse_capture DESTINATION ${SUREFUSE_STAND_IN_FOLDER})
install(TARGETS libsurefuse EXPORT SurefuseTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/surefuse TYPE INCLUDE)
install(EXPORT SurefuseTargets NAMESPACE Surefuse:: DESTINATION ${package_folder})

# The public surface never shrinks, so any later release will do.
write_basic_package_version_file(SurefuseConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_SOURCE_DIR}/cmake/SurefuseConfig.cmake ${PROJECT_BINARY_DIR}/SurefuseConfigVersion.cmake
        DESTINATION ${package_folder})
