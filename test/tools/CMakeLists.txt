add_executable(fusec-interpret Interpret.cpp)
target_link_libraries(fusec-interpret PRIVATE fusec_import fusec_npy fusec_passes)
target_precompile_headers(fusec-interpret REUSE_FROM fusec_precompiled)

add_executable(fusec-operator-table OperatorTable.cpp)
target_link_libraries(fusec-operator-table PRIVATE fusec_import)

add_executable(fusec-faulty Faulty.cpp)
target_link_libraries(fusec-faulty PRIVATE fusec_command)
target_precompile_headers(fusec-faulty REUSE_FROM fusec_precompiled)

add_executable(fusec-emit Emit.cpp)
target_link_libraries(fusec-emit PRIVATE fusec_codegen MLIRParser)
target_precompile_headers(fusec-emit REUSE_FROM fusec_precompiled)
