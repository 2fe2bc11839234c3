# Sources made from the tree, so that adding a command or an SQL file edits no list:
#   io/cli/cmd_NAME.c         an entry of cli_commands[]
#   io/**/NAME.sql            the string sql_NAME, declared in "generated/sql.h"
#   io/ledger/migrations/*    also an entry of sql_migrations[], in name order

set(generated ${PROJECT_BINARY_DIR}/generated)

function(write_if_changed path text)
  file(WRITE ${path}.new "${text}")
  file(COPY_FILE ${path}.new ${path} ONLY_IF_DIFFERENT)
endfunction()

file(GLOB command_files CONFIGURE_DEPENDS io/cli/cmd_*.c)
foreach(path IN LISTS command_files)
  cmake_path(GET path STEM name)
  string(APPEND command_declarations "extern const struct cli_command ${name};\n")
  string(APPEND command_entries "&${name}, ")
endforeach()
write_if_changed(${generated}/commands.c "#include \"io/cli/cli.h\"\n${command_declarations}\
const struct cli_command *const cli_commands[] = {${command_entries}NULL};\n")

file(GLOB_RECURSE sql_files CONFIGURE_DEPENDS io/*.sql)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sql_files})
foreach(path IN LISTS sql_files)
  cmake_path(GET path STEM name)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND sql_declarations "extern const char sql_${name}[];\n")
  string(APPEND sql_definitions "const char sql_${name}[] = \"${bytes}\";\n")
  if(path MATCHES "/io/ledger/migrations/")
    string(APPEND migration_entries "sql_${name}, ")
  endif()
endforeach()
write_if_changed(${generated}/sql.h
                 "#pragma once\n${sql_declarations}extern const char *const sql_migrations[];\n")
write_if_changed(${generated}/sql.c
                 "${sql_definitions}const char *const sql_migrations[] = {${migration_entries}0};\n")

target_sources(io PRIVATE ${generated}/commands.c ${generated}/sql.c)
target_include_directories(io PUBLIC ${PROJECT_BINARY_DIR})
