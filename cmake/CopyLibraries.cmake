# Run while a wheel is made: copies the libraries of `program`, all but glibc's, to `library_folder`.
# Those from a Debian package bring their licences, in `licence_folder`.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so")
foreach(library ${libraries})
  get_filename_component(name ${library} NAME)
  get_filename_component(real_file ${library} REALPATH)
  file(INSTALL ${real_file} DESTINATION ${CMAKE_INSTALL_PREFIX}/${library_folder} RENAME ${name})

  execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(EXISTS /usr/share/doc/${package}/copyright)
    get_filename_component(licence /usr/share/doc/${package}/copyright REALPATH)
    file(INSTALL ${licence} DESTINATION ${CMAKE_INSTALL_PREFIX}/${licence_folder} RENAME ${package})
  endif()
endforeach()
