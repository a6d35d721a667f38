cmake_minimum_required(VERSION 3.21)
project(upscale LANGUAGES C)

option(UPSCALE_LOADED "Load the model at run time, instead of linking it into the program" OFF)
set(UPSCALE_COMPILED "" CACHE PATH "A folder that the model is already compiled into")

find_package(fusec REQUIRED)
find_path(STB_FOLDER stb_image.h PATH_SUFFIXES stb REQUIRED)  # Debian: libstb-dev

if(UPSCALE_LOADED)
  set(kind SHARED)
endif()
if(UPSCALE_COMPILED)
  fusec_import_model(upscaler DIRECTORY ${UPSCALE_COMPILED} ${kind})
else()
  fusec_add_model(upscaler MODEL upscaler_rgb.onnx ${kind}
    OPTIONS --image small=rgb --image large=rgb)
endif()

add_executable(upscale upscale.c)
target_compile_definitions(upscale PRIVATE UPSCALE_LOADED=$<BOOL:${UPSCALE_LOADED}>)
target_include_directories(upscale SYSTEM PRIVATE ${STB_FOLDER})
target_link_libraries(upscale PRIVATE upscaler $<$<BOOL:${UNIX}>:m>)
if(MINGW)
  enable_language(RC)
  target_sources(upscale PRIVATE utf8.rc)
elseif(WIN32)
  target_sources(upscale PRIVATE utf8.manifest)
endif()

# What to ship: the program and, if it loads its model, the runtime and the model beside it.
install(TARGETS upscale DESTINATION .)
if(UPSCALE_LOADED)
  install(FILES $<TARGET_FILE:fusec::runtime> DESTINATION .)
  install(FILES $<TARGET_PROPERTY:upscaler,FUSEC_LIBRARY> DESTINATION model)
  set_target_properties(upscale PROPERTIES
    INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
endif()
