# libFuzzer needs Clang, so run.sh builds the fuzzers in a directory of their own.
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)

add_library(fuzz-checks OBJECT EXCLUDE_FROM_ALL checks.c)
target_compile_options(fuzz-checks PRIVATE ${STRICT_WARNINGS})
target_link_libraries(fuzz-checks PUBLIC core)

add_custom_target(fuzzers)
foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_compile_options(${name} PRIVATE ${STRICT_WARNINGS})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name} PRIVATE fuzz-checks)
  add_dependencies(fuzzers ${name})
endforeach()

# tests/run.sh runs every executable named *-tests.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/fuzz-tests
     CONTENT "#!/bin/sh\nexec \"${CMAKE_CURRENT_SOURCE_DIR}/run.sh\" \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE)
