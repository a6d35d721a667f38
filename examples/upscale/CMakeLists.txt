cmake_minimum_required(VERSION 3.21)
project(upscale LANGUAGES C)

find_package(fusec REQUIRED)
find_path(STB_FOLDER stb_image.h PATH_SUFFIXES stb REQUIRED)  # Debian: libstb-dev

fusec_add_model(upscaler MODEL upscaler.onnx)

add_executable(upscale upscale.c)
target_include_directories(upscale SYSTEM PRIVATE ${STB_FOLDER})
target_link_libraries(upscale PRIVATE upscaler)
