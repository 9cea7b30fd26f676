install(TARGETS ophunt)
if(cuda_found)
  install(TARGETS ophunt-cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ophunt)
endif()
install(DIRECTORY harness/include/ophunt TYPE INCLUDE)
install(FILES docs/ophunt.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES scripts/completion.bash RENAME ophunt
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(PROGRAMS scripts/export_torch.py DESTINATION ${CMAKE_INSTALL_DATADIR}/ophunt)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN "*.1" EXCLUDE)

# The dependencies are listed by hand: CUDA's libraries are optional, and often in no package.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ophunt developers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libc6, libprotobuf-c1, libjansson4, libyaml-0-2, libzip4 | libzip4t64 | libzip5")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libopenblas0")
set(CPACK_STRIP_FILES ON)
include(CPack)
