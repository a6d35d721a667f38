# A wheel puts this in its environment's share/cmake/fusec, where find_package(fusec) looks when
# the environment's bin/ is on the PATH. The package itself is inside the Python package.
file(GLOB _fusec_configs
  "${CMAKE_CURRENT_LIST_DIR}/../../../lib*/python3*/*-packages/fusec/lib/cmake/fusec/fusecConfig.cmake")
if(_fusec_configs)
  list(GET _fusec_configs 0 _fusec_config)
  include("${_fusec_config}")
else()
  set(fusec_FOUND FALSE)
  set(fusec_NOT_FOUND_MESSAGE "Pass -Dfusec_ROOT=$(python -m fusec --prefix).")
endif()
