if(cuda_found)
  file(GLOB standin_sources CONFIGURE_DEPENDS standin/*.c)
  add_library(ophunt-cuda-standin SHARED ${standin_sources})
  target_compile_definitions(ophunt-cuda-standin PRIVATE OH_STANDIN_MODULE="libophunt-cuda-standin.so")
  target_link_libraries(ophunt-cuda-standin PRIVATE oh_cuda_objects m)
  # Our own definitions win over libcudnn's.
  target_link_options(ophunt-cuda-standin PRIVATE LINKER:-Bsymbolic)

  add_executable(ophunt-standin ${PROJECT_SOURCE_DIR}/harness/cli/main.c)
  target_compile_definitions(ophunt-standin PRIVATE OH_CUDA_MODULE="libophunt-cuda-standin.so")
  target_link_libraries(ophunt-standin PRIVATE oh_nets)
  add_dependencies(ophunt-standin ophunt-cuda-standin)
  set_target_properties(ophunt-standin ophunt-cuda-standin PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  if(CMOCKA_FOUND)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE oh_nets PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endforeach()

# Compiled in every build, so that they keep up with the code; linked only where libFuzzer is.
add_library(oh_fuzz OBJECT fuzz/fuzz.c)
foreach(name wire text onnx config log bundle snapshot recording)
  add_library(fuzz_${name}_object OBJECT fuzz/${name}.c)
  if(OPHUNT_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL Clang)
    add_executable(fuzz_${name})
    target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_object oh_fuzz oh_nets -fsanitize=fuzzer)
  endif()
endforeach()
