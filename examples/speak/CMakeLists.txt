cmake_minimum_required(VERSION 3.21)
project(speak LANGUAGES C)

set(SPEAK_VOICE "" CACHE FILEPATH "A Piper voice's .onnx file")
set(SPEAK_COMPILED "" CACHE PATH "A folder that a voice is already compiled into")

find_package(fusec REQUIRED)

if(SPEAK_COMPILED)
  fusec_import_model(voice DIRECTORY ${SPEAK_COMPILED})
elseif(SPEAK_VOICE)
  fusec_add_model(voice MODEL ${SPEAK_VOICE})
else()
  message(FATAL_ERROR "Pass -DSPEAK_VOICE=FILE.onnx. README.md says where to get a voice.")
endif()

add_executable(speak speak.c)
target_link_libraries(speak PRIVATE voice)
install(TARGETS speak DESTINATION .)
