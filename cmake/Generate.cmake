# Sources that the build makes: protobuf-c's code, the page's assets and the list of kernels.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

foreach(schema stored caffe2 onnx recording)
  add_custom_command(
    OUTPUT ${generated}/${schema}.pb-c.c ${generated}/${schema}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR}/protos ${schema}.proto
    DEPENDS protos/${schema}.proto)
  list(APPEND schema_sources ${generated}/${schema}.pb-c.c)
endforeach()
add_library(oh_protos STATIC ${schema_sources})
target_link_libraries(oh_protos PUBLIC PkgConfig::PROTOBUF_C)

# Joins files of harness/report/page, as the bytes of a C string.
function(page_asset name)
  set(bytes "")
  foreach(part ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS harness/report/page/${part})
    file(READ harness/report/page/${part} more HEX)
    string(APPEND bytes "${more}")
  endforeach()
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  file(CONFIGURE OUTPUT ${generated}/${name}.inc CONTENT "${bytes}0\n")
endfunction()
page_asset(page.css style.css)
page_asset(page.js elements.js chart.js net.js timeline.js segments.js operators.js main.js)

file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     harness/op/*_kernels.h ops/*_kernels.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_headers})
foreach(header ${kernel_headers})
  file(READ ${header} text)
  string(REGEX MATCHALL "\nOH_(SCATTER_)?KERNEL\\([a-z0-9_]+" definitions "${text}")
  list(TRANSFORM definitions REPLACE ".*\\(" "")
  list(APPEND kernels ${definitions})
endforeach()
list(SORT kernels)
list(TRANSFORM kernels REPLACE ".+" "OH_LISTED_KERNEL(\\0)\n")
list(TRANSFORM kernel_headers REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" kernel_names ${kernels})
string(JOIN "" kernel_includes ${kernel_headers})
file(CONFIGURE OUTPUT ${generated}/kernel_names.inc CONTENT "${kernel_names}")
file(CONFIGURE OUTPUT ${generated}/kernel_headers.inc CONTENT "${kernel_includes}")
