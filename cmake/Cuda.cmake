# The CUDA module, if a toolkit and cuDNN 9 are found. Sets cuda_found and cuda_build.
set(cuda_found OFF)
set(cuda_build "built without CUDA")
if(OPHUNT_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(NOT OPHUNT_CUDA OR NOT CUDAToolkit_FOUND)
  message(STATUS "No CUDA Toolkit 12 or later: ophunt will predict, but --gpu will not work")
  return()
endif()

find_path(CUDNN_INCLUDE_DIR cudnn_version.h
          HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_ROOT}/include $ENV{CONDA_PREFIX}/include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9
             HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_ROOT}/lib $ENV{CONDA_PREFIX}/lib)
if(CUDNN_INCLUDE_DIR)
  file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_version.h cudnn_version
       REGEX "^#define CUDNN_(MAJOR|MINOR|PATCHLEVEL) ")
  list(TRANSFORM cudnn_version REPLACE ".* " "")
  string(JOIN "." cudnn_version ${cudnn_version})
endif()
if(NOT CUDNN_LIBRARY OR NOT cudnn_version VERSION_GREATER_EQUAL 9)
  message(STATUS "No cuDNN 9: ophunt will predict, but --gpu will not work")
  return()
endif()

# Real code for each major architecture, as only a driver as new as the toolkit can compile its PTX.
# That is for cards that come later.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND CUDAToolkit_VERSION_MAJOR LESS 13)
  set(CMAKE_CUDA_ARCHITECTURES 50-real 60-real 70-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
elseif(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 100-real 120-real)
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)
set(cuda_found ON)
set(cuda_build "CUDA ${CUDAToolkit_VERSION}, cuDNN ${cudnn_version}")

# The stand-in links the same objects.
file(GLOB cuda_sources CONFIGURE_DEPENDS harness/device/cuda/*.c)
list(FILTER cuda_sources EXCLUDE REGEX "nvml_library")
add_library(oh_cuda_objects OBJECT ${cuda_sources} harness/base/error.c)
target_include_directories(oh_cuda_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_link_libraries(oh_cuda_objects PUBLIC ${CUDNN_LIBRARY} ${CMAKE_DL_LIBS})

add_library(ophunt-cuda MODULE harness/device/cuda/kernels.cu harness/device/cuda/nvml_library.c)
target_compile_options(ophunt-cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Wno-deprecated-gpu-targets --threads=0>)
target_link_libraries(ophunt-cuda PRIVATE oh_cuda_objects CUDA::cudart CUDA::cublas)
set_target_properties(ophunt-cuda PROPERTIES CUDA_RUNTIME_LIBRARY Shared INSTALL_RPATH_USE_LINK_PATH ON)
