# The virtual GPU. It is preloaded into other people's processes, so it is never sanitized.
set(vgpu_folder ${PROJECT_BINARY_DIR}/vgpu)
set(vgpu_generated ${PROJECT_BINARY_DIR}/generated)

function(vgpu_library target file)
  add_library(${target} SHARED ${ARGN})
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all LINKER:--no-as-needed)
  set_target_properties(${target} PROPERTIES
                        PREFIX "" OUTPUT_NAME ${file} SUFFIX "" LIBRARY_OUTPUT_DIRECTORY ${vgpu_folder}
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ophunt/vgpu)
endfunction()

# Leaves an unchanged file alone, so that nothing is built again.
function(vgpu_generate name text)
  file(CONFIGURE OUTPUT ${vgpu_generated}/${name} CONTENT "${text}" @ONLY)
endfunction()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS vgpu/missing.txt)
file(STRINGS vgpu/missing.txt missing REGEX "^[^#]")
string(REGEX REPLACE "([^ ;]+)[ ;]*" "MISSING(\\1)\n" missing "${missing}")
vgpu_generate(vgpu_missing.inc "${missing}")

# All the code is in the one that stands for the driver.
file(GLOB_RECURSE vgpu_sources CONFIGURE_DEPENDS vgpu/*.c)
vgpu_library(oh_vgpu libcuda.so.1 ${vgpu_sources} harness/memory/driver.c harness/base/error.c)
target_compile_options(oh_vgpu PRIVATE -Wno-missing-prototypes -Wno-unused-parameter)
set_source_files_properties(vgpu/missing.c PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(oh_vgpu PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(oh_vgpu PRIVATE LINKER:-Bsymbolic,-z,defs
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/vgpu/exports.map)

# Some libraries are opened by name, which passes a preloaded one by. An empty library of that name
# and version is found first, and leads to ours. cuSOLVER cannot load without the real cuBLAS.
# libcuda.so is one too: a wheel would turn a link into a copy, and that would be a second card.
if(IS_SYMLINK ${vgpu_folder}/libcuda.so) # from an older build
  file(REMOVE ${vgpu_folder}/libcuda.so)
endif()
vgpu_generate(vgpu_empty.c "typedef int nothing;\n")
vgpu_library(oh_vgpu_preload libophunt-vgpu.so ${vgpu_generated}/vgpu_empty.c)
target_link_libraries(oh_vgpu_preload PRIVATE oh_vgpu)
foreach(file libcuda.so libnvidia-ml.so.1 libcublas.so.12 libcublas.so.13 libcublasLt.so.12
        libcublasLt.so.13 libcusolver.so.11 libcusolver.so.12)
  string(MAKE_C_IDENTIFIER oh_vgpu_${file} target)
  vgpu_library(${target} ${file} ${vgpu_generated}/vgpu_empty.c)
  target_link_options(${target} PRIVATE LINKER:--default-symver)
  target_link_libraries(${target} PRIVATE oh_vgpu)
  target_link_libraries(oh_vgpu_preload PRIVATE ${target})
endforeach()

add_dependencies(ophunt oh_vgpu_preload)
