cmake_minimum_required(VERSION 3.21)
project(listen LANGUAGES C)

set(LISTEN_MODEL "" CACHE FILEPATH "silero_vad.onnx")
set(LISTEN_COMPILED "" CACHE PATH "A folder that the model is already compiled into")

find_package(fusec REQUIRED)
find_path(SNDFILE_FOLDER sndfile.h REQUIRED)  # Debian: libsndfile1-dev
find_library(SNDFILE_LIBRARY sndfile REQUIRED)

if(LISTEN_COMPILED)
  fusec_import_model(voice DIRECTORY ${LISTEN_COMPILED})
elseif(LISTEN_MODEL)
  fusec_add_model(voice MODEL ${LISTEN_MODEL}
    OPTIONS --state state=stateN --shape input=1x576 --shape state=2x1x128)
else()
  message(FATAL_ERROR "Pass -DLISTEN_MODEL=FILE.onnx. README.md says where to get the model.")
endif()

add_executable(listen listen.c)
target_include_directories(listen SYSTEM PRIVATE ${SNDFILE_FOLDER})
target_link_libraries(listen PRIVATE voice ${SNDFILE_LIBRARY})
install(TARGETS listen DESTINATION .)
