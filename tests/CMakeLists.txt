if(cuda_found)
  file(GLOB standin_sources CONFIGURE_DEPENDS standin/*.c)
  add_library(ophunt-cuda-standin SHARED ${standin_sources})
  target_compile_definitions(ophunt-cuda-standin PRIVATE OH_STANDIN_MODULE="libophunt-cuda-standin.so")
  target_link_libraries(ophunt-cuda-standin PRIVATE oh_cuda_objects m)
  # Our own definitions win over libcudnn's.
  target_link_options(ophunt-cuda-standin PRIVATE LINKER:-Bsymbolic)

  add_executable(ophunt-standin ${PROJECT_SOURCE_DIR}/harness/cli/main.c)
  target_compile_definitions(ophunt-standin PRIVATE OH_CUDA_MODULE="libophunt-cuda-standin.so")
  target_link_libraries(ophunt-standin PRIVATE oh_cli)
  add_dependencies(ophunt-standin ophunt-cuda-standin)
  set_target_properties(ophunt-standin ophunt-cuda-standin PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
