# What `cmake --install` writes. A wheel has the same tree inside its package.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# A project that takes fusec by add_subdirectory() gets what find_package(fusec) gives.
add_library(fusec::runtime ALIAS fusec_runtime)
add_library(fusec::runtime_static ALIAS fusec_runtime_static)
target_include_directories(fusec_runtime_static INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
include(cmake/package/AddModel.cmake)

# Unless MinGW calls it *.dll.a, the DLL's import library has the name of a static library.
if(WIN32 AND NOT MINGW)
  set_target_properties(fusec_runtime_static PROPERTIES OUTPUT_NAME fusec_runtime_static)
endif()

set(programs fusec-run)
if(FUSEC_BUILD_COMPILER)
  list(APPEND programs fusec fusec-opt)
endif()
# The build folder has bin/ and lib/ too, so one search path serves both. Windows has no such path,
# and finds the DLL because that goes to bin/.
set(origin $ORIGIN)
if(APPLE)
  set(origin @loader_path)
endif()
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${programs} PROPERTIES
  INSTALL_RPATH "${origin}/../lib;${origin}/${to_libraries}"
  INSTALL_RPATH_USE_LINK_PATH ON
  BUILD_WITH_INSTALL_RPATH ON
  # For iOS, CMake would make each an application.
  MACOSX_BUNDLE OFF)
install(TARGETS ${programs})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/fusec)
install(TARGETS fusec_runtime fusec_runtime_static EXPORT fusec
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT fusec NAMESPACE fusec:: FILE fusecTargets.cmake DESTINATION ${package})
install(FILES include/fusec/abi.h include/fusec/runtime.h include/fusec/runtime.hpp
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/fusec)
install(FILES LICENSE NOTICE TYPE DOC)

configure_package_config_file(cmake/package/fusecConfig.cmake.in package/fusecConfig.cmake
  INSTALL_DESTINATION ${package} PATH_VARS CMAKE_INSTALL_BINDIR
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
set(version_file ${PROJECT_BINARY_DIR}/package/fusecConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/fusecConfig.cmake ${version_file}
  cmake/package/AddModel.cmake cmake/package/Systems.cmake DESTINATION ${package})

# Paths start from the .pc file's own, so that the tree can move.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_target_property(archive fusec_runtime_static OUTPUT_NAME)
set(archive ${CMAKE_STATIC_LIBRARY_PREFIX}${archive}${CMAKE_STATIC_LIBRARY_SUFFIX})
get_target_property(system_libraries fusec_runtime_static INTERFACE_LINK_LIBRARIES)
if(NOT system_libraries)
  set(system_libraries "")
endif()
list(TRANSFORM system_libraries PREPEND -l REGEX "^[^-]")
list(JOIN system_libraries " " system_libraries)
# An archive of an earlier fusec calls the C library's math functions.
set(unix_flags "")
if(UNIX)
  set(unix_flags [[ -Wl,-rpath,${libdir} -lm]])
endif()
function(install_pkg_config name libraries)
  configure_file(cmake/package/fusec.pc.in package/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(fusec "-L\${libdir} -lfusec_runtime${unix_flags}")
install_pkg_config(fusec-static "\${libdir}/${archive} ${system_libraries}")

if(SKBUILD)
  install(TARGETS fusec_python LIBRARY DESTINATION .)
  install(FILES cmake/package/FromEnvironment.cmake RENAME fusecConfig.cmake
    DESTINATION ${SKBUILD_DATA_DIR}/share/cmake/fusec)
  install(FILES ${version_file} DESTINATION ${SKBUILD_DATA_DIR}/share/cmake/fusec)
endif()
