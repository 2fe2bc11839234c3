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

# Compiles a folder's SQL files into the target, and declares them in "generated/NAME.h".
function(embed_sql target folder name)
  file(GLOB_RECURSE sql_files CONFIGURE_DEPENDS ${folder}/*.sql)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sql_files})
  foreach(path IN LISTS sql_files)
    cmake_path(GET path STEM stem)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND declarations "extern const char sql_${stem}[];\n")
    string(APPEND definitions "const char sql_${stem}[] = \"${bytes}\";\n")
    if(path MATCHES "/io/ledger/migrations/")
      string(APPEND migrations "sql_${stem}, ")
    endif()
  endforeach()
  if(migrations)
    string(APPEND declarations "extern const char *const sql_migrations[];\n")
    string(APPEND definitions "const char *const sql_migrations[] = {${migrations}0};\n")
  endif()
  write_if_changed(${generated}/${name}.h "#pragma once\n${declarations}")
  write_if_changed(${generated}/${name}.c "${definitions}")
  target_sources(${target} PRIVATE ${generated}/${name}.c)
endfunction()

embed_sql(io io sql)
embed_sql(loadtest perf/loadtest trial_sql)
target_sources(io PRIVATE ${generated}/commands.c)
target_include_directories(io PUBLIC ${PROJECT_BINARY_DIR})
