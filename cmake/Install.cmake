# What `cmake --install` installs, as the components `client` and `daemon`. Folders are fixed under
# the prefix, so that an installation can be moved.

# ingot_install_program(PROGRAM COMPONENT)
# With its manual pages and completion scripts, which the program itself writes.
function(ingot_install_program program component)
  install(TARGETS ${program} DESTINATION bin COMPONENT ${component})
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
    return()
  endif()
  set(share ${PROJECT_BINARY_DIR}/share/${program})
  set(bash ${share}/bash-completion/completions)
  set(zsh ${share}/zsh/site-functions)
  set(fish ${share}/fish/vendor_completions.d)
  add_custom_command(OUTPUT ${share}/man/man1/${program}.1
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${share}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${bash} ${zsh} ${fish}
    COMMAND ${program} --write-manual ${share}/man/man1
    COMMAND ${program} --completion bash > ${bash}/${program}
    COMMAND ${program} --completion zsh > ${zsh}/_${program}
    COMMAND ${program} --completion fish > ${fish}/${program}.fish
    DEPENDS ${program}
    COMMENT "Writing the manual pages and completions of ${program}" VERBATIM)
  add_custom_target(${program}_reference ALL DEPENDS ${share}/man/man1/${program}.1)
  install(DIRECTORY ${share}/ DESTINATION share COMPONENT ${component})
endfunction()

set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

ingot_install_program(ingot client)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/cmake DESTINATION lib COMPONENT client)
install(DIRECTORY client/bazel proto DESTINATION share/ingot COMPONENT client
  PATTERN CMakeLists.txt EXCLUDE)
install(FILES README.md CHANGELOG.md deploy/debian/copyright DESTINATION share/doc/ingot COMPONENT client)
install(DIRECTORY docs DESTINATION share/doc/ingot COMPONENT client PATTERN *.py EXCLUDE)

# The programs hold code of these Debian packages, whose notices must travel with it.
foreach(package libabsl-dev libarchive-dev libbz2-dev libc-ares-dev libcli11-dev libflatbuffers-dev libfmt-dev
        libgrpc-dev libjpeg62-turbo-dev libpng-dev libprotobuf-dev libre2-dev libssl-dev
        libtomlplusplus-dev libwebp-dev libxxhash-dev
        liblzma-dev libzstd-dev nettle-dev nlohmann-json3-dev zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/ingot/notices
    RENAME ${package}.txt COMPONENT client OPTIONAL)
endforeach()

ingot_install_program(ingotd daemon)
install(FILES deploy/systemd/ingotd.service DESTINATION lib/systemd/system COMPONENT daemon)
install(FILES deploy/systemd/ingot.sysusers DESTINATION lib/sysusers.d RENAME ingot.conf
  COMPONENT daemon)
install(FILES deploy/ingotd.toml DESTINATION share/ingot COMPONENT daemon)
install(PROGRAMS deploy/install-backend DESTINATION share/ingot COMPONENT daemon)
install(DIRECTORY codegen/vendors DESTINATION share/ingot COMPONENT daemon
  FILES_MATCHING PATTERN *.py PATTERN *-requirements.txt PATTERN __pycache__ EXCLUDE)
