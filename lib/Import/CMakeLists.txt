find_package(Protobuf REQUIRED)

# Distributions ship a schema too old for function overloads and default attributes.
set(FUSEC_ONNX_PROTO "" CACHE FILEPATH "onnx-ml.proto (default: that of Python's onnx package)")
set(schema ${FUSEC_ONNX_PROTO})
if(NOT schema)
  fusec_find_python_package(onnx package)
  set(schema ${package}/onnx-ml.proto)
endif()
if(NOT EXISTS ${schema})
  message(FATAL_ERROR "ONNX's schema was not found. Install the onnx package for "
    "${Python_EXECUTABLE}, or pass -DFUSEC_ONNX_PROTO=/path/to/onnx-ml.proto.")
endif()
configure_file(${schema} onnx-ml.proto COPYONLY)

add_custom_command(OUTPUT onnx-ml.pb.cc onnx-ml.pb.h
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/onnx-ml.proto
  COMMAND protobuf::protoc --cpp_out=lite:. onnx-ml.proto)
add_library(fusec_onnx STATIC onnx-ml.pb.cc)
target_include_directories(fusec_onnx SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fusec_onnx PUBLIC protobuf::libprotobuf-lite)

fusec_library(fusec_import
  LINK fusec_graph fusec_reference)
target_include_directories(fusec_import PRIVATE .)
target_link_libraries(fusec_import PRIVATE fusec_onnx)
