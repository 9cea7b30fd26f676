# The bundled PyTorch programs: in programs/ beside ophunt, or in lib/ophunt/programs once installed.
file(GLOB bundled_programs CONFIGURE_DEPENDS nets/programs/*.py)
foreach(program ${bundled_programs})
  get_filename_component(name ${program} NAME)
  configure_file(${program} ${PROJECT_BINARY_DIR}/programs/${name} COPYONLY)
endforeach()
install(FILES ${bundled_programs} DESTINATION ${CMAKE_INSTALL_LIBDIR}/ophunt/programs)
