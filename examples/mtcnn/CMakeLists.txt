cmake_minimum_required(VERSION 3.21)
project(mtcnn LANGUAGES CXX)

find_package(fusec REQUIRED)
find_path(STB_FOLDER stb_image.h PATH_SUFFIXES stb REQUIRED)  # Debian: libstb-dev

add_executable(mtcnn Detector.cpp Main.cpp Picture.cpp)
target_compile_features(mtcnn PRIVATE cxx_std_20)
target_include_directories(mtcnn SYSTEM PRIVATE ${STB_FOLDER})
target_link_libraries(mtcnn PRIVATE fusec::runtime)

set(MTCNN_MODELS "" CACHE PATH "The folder of mtcnn_{p,r,o}net.onnx, to compile into models/")
if(MTCNN_MODELS)
  foreach(net pnet rnet onet)
    fusec_add_model(${net} MODEL ${MTCNN_MODELS}/mtcnn_${net}.onnx
      SHARED OUTPUT_DIRECTORY models/${net})
  endforeach()
endif()
