# What `cmake --install` writes. A wheel has the same tree inside its package.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(programs fusec-run)
if(FUSEC_BUILD_COMPILER)
  list(APPEND programs fusec fusec-opt)
endif()
# The build folder has bin/ and lib/ too, so one search path serves both.
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${programs} PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/${to_libraries}"
  INSTALL_RPATH_USE_LINK_PATH ON
  BUILD_WITH_INSTALL_RPATH ON)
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
  cmake/package/AddModel.cmake DESTINATION ${package})

# Paths start from the .pc file's own, so that the tree can move.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(install_pkg_config name libraries)
  configure_file(cmake/package/fusec.pc.in package/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(fusec [[-L${libdir} -Wl,-rpath,${libdir} -lfusec_runtime]])
install_pkg_config(fusec-static [[${libdir}/libfusec_runtime.a -ldl -pthread]])

if(SKBUILD)
  install(TARGETS fusec_python LIBRARY DESTINATION .)
  install(FILES cmake/package/FromEnvironment.cmake RENAME fusecConfig.cmake
    DESTINATION ${SKBUILD_DATA_DIR}/share/cmake/fusec)
  install(FILES ${version_file} DESTINATION ${SKBUILD_DATA_DIR}/share/cmake/fusec)
endif()
