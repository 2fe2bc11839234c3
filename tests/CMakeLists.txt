pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

# Builds the C files of one folder into a Criterion runner.
function(add_criterion_runner name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.c)
  if(sources)
    add_executable(${name} ${sources})
    # Criterion's assertions convert their operands implicitly.
    target_compile_options(${name} PRIVATE -Wall -Wextra -Werror)
    target_link_libraries(${name} PRIVATE PkgConfig::CRITERION ${ARGN})
  endif()
endfunction()

add_criterion_runner(unit-tests unit io)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/sim/CMakeLists.txt)
  add_subdirectory(sim)
else()
  add_criterion_runner(sim-tests sim batching)
endif()

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/CMakeLists.txt)
  add_subdirectory(fuzz)
endif()
