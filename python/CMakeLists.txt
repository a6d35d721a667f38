# Assembles the importable package in <build>/python/fusec.
if(NOT Python_Development.Module_FOUND)
  message(FATAL_ERROR "The Python package needs Python's headers: install them (python3-dev), "
                      "or pass -DFUSEC_BUILD_PYTHON=OFF")
endif()
if(NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/fusec)

nanobind_add_module(fusec_python NB_SUPPRESS_WARNINGS Bindings.cpp)
target_link_libraries(fusec_python PRIVATE fusec_runtime)
target_compile_definitions(fusec_python PRIVATE FUSEC_VERSION="${PROJECT_VERSION}")
set_target_properties(fusec_python PROPERTIES
  OUTPUT_NAME _runtime
  LIBRARY_OUTPUT_DIRECTORY ${package}
)

if(SKBUILD)
  set_target_properties(fusec_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
endif()

# The package looks for the compiler in its own bin/.
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fusec ${package}/bin/fusec SYMBOLIC)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  fusec/*.py fusec/*.pyi fusec/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source} SYMBOLIC)
endforeach()
