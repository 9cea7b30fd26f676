# The part that lives inside the user's process. The program finds it in python/ beside itself, or
# in lib/ophunt/python once installed.
file(GLOB_RECURSE python_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} python/*.py)
set(python_copies)
foreach(source ${python_sources})
  add_custom_command(
    OUTPUT ${PROJECT_BINARY_DIR}/${source}
    COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/${source} ${PROJECT_BINARY_DIR}/${source}
    DEPENDS ${source} COMMENT "")
  list(APPEND python_copies ${PROJECT_BINARY_DIR}/${source})
endforeach()
add_custom_target(ophunt_python DEPENDS ${python_copies})
add_dependencies(ophunt ophunt_python)
install(DIRECTORY python DESTINATION ${CMAKE_INSTALL_LIBDIR}/ophunt
        FILES_MATCHING PATTERN "*.py" PATTERN __pycache__ EXCLUDE)
