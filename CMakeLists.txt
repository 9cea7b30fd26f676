cmake_minimum_required(VERSION 3.18)
project(ophunt VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Finds the operator that runs a net out of GPU memory")

option(OPHUNT_CUDA "Build the CUDA module if a toolkit and cuDNN are found" ON)
option(OPHUNT_TESTS "Build the tests if CMocka is found" ON)
option(OPHUNT_WERROR "Treat warnings as errors" OFF)
option(OPHUNT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -ftree-vectorize -fno-math-errno -fno-trapping-math")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(GNUInstallDirs)

add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)
string(APPEND CMAKE_C_FLAGS " -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion"
       " -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-missing-field-initializers")
if(OPHUNT_WERROR)
  string(APPEND CMAKE_C_FLAGS " -Werror")
endif()
if(OPHUNT_SANITIZE)
  string(APPEND CMAKE_C_FLAGS " -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all")
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# One library for each folder. Each may use those before it; scripts/check-layers holds it to that.
set(layers_below m Threads::Threads ${CMAKE_DL_LIBS})
function(ophunt_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/device/cuda/|/cli/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${layers_below} ${ARGN})
  set(layers_below ${name} PARENT_SCOPE)
endfunction()

ophunt_layer(oh_base harness/base)
ophunt_layer(oh_graph harness/graph)
ophunt_layer(oh_op harness/op)
ophunt_layer(oh_ops ops)
