# `cmake --install`, the Debian package, and the documents made from the program's tables.

include(GNUInstallDirs)

file(GLOB describe_sources CONFIGURE_DEPENDS deploy/describe/*.c)
add_executable(chargeonce-describe ${describe_sources})
target_compile_options(chargeonce-describe PRIVATE ${STRICT_WARNINGS})
target_link_libraries(chargeonce-describe PRIVATE io)

set(man_page ${PROJECT_BINARY_DIR}/chargeonce.1.gz)
set(completion ${PROJECT_BINARY_DIR}/chargeonce.bash)
set(completion_logic ${PROJECT_SOURCE_DIR}/deploy/describe/completion.bash)
add_custom_command(OUTPUT ${man_page} ${completion}
                   COMMAND chargeonce-describe man > chargeonce.1
                   COMMAND gzip -9nf chargeonce.1
                   COMMAND chargeonce-describe bash > ${completion}
                   COMMAND cat ${completion_logic} >> ${completion}
                   DEPENDS chargeonce-describe ${completion_logic} VERBATIM)
add_custom_target(manual ALL DEPENDS ${man_page} ${completion})
add_custom_target(update-docs
                  COMMAND chargeonce-describe markdown > ${PROJECT_SOURCE_DIR}/docs/settings.md
                  VERBATIM)

# Libraries from outside the system's folders stay findable after installation.
set(programs chargeonce chargeonce-loadtest chargeonce-stub)
set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS ${programs})
install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${completion} RENAME chargeonce
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES deploy/package/chargeonce.service DESTINATION lib/systemd/system)
install(FILES deploy/package/chargeonce.ini deploy/grants.sql
        DESTINATION ${CMAKE_INSTALL_DATADIR}/chargeonce)
install(DIRECTORY deploy/monitoring DESTINATION ${CMAKE_INSTALL_DATADIR}/chargeonce)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "chargeonce maintainers <root@localhost>")
set(CPACK_PACKAGE_DESCRIPTION
    "Reads payment commands from Kafka, keeps a ledger in PostgreSQL and charges
each payment through Stripe at most once. Includes a Stripe stub for tests.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
if(BUNDLED_LIBRDKAFKA) # its source folder, from deploy/build-with-librdkafka.sh
  install(FILES ${BUNDLED_LIBRDKAFKA}/LICENSES.txt RENAME librdkafka-licenses.txt
          DESTINATION ${CMAKE_INSTALL_DOCDIR})
else()
  # The symbols alone would allow a librdkafka older than any that was tested.
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", librdkafka1 (>= 2.0.2)")
endif()
# Only `demo` and `loadtest` start a server of their own.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS postgresql)
include(CPack)
