pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

# Builds the C files of one folder into a Criterion runner.
function(add_criterion_runner name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.c)
  add_executable(${name} ${sources})
  # Criterion's assertions convert their operands implicitly.
  target_compile_options(${name} PRIVATE -Wall -Wextra -Werror)
  target_link_libraries(${name} PRIVATE PkgConfig::CRITERION ${ARGN})
endfunction()

add_criterion_runner(unit-tests unit loadtest)
add_criterion_runner(sim-tests sim batching)
add_subdirectory(fuzz)
