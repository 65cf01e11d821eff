# Settings that all of Winnow's targets share.

include(GNUInstallDirs)

set(CMAKE_EXE_LINKER_FLAGS "${CMAKE_EXE_LINKER_FLAGS} -Wl,--as-needed")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Most of a small file's compiling goes to the headers of the standard library, gRPC and CLI11, so the files of a target
# are compiled together. Their private names must therefore differ.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# GCC's -O3 takes a third longer than -O2, and only the kernels gain by it.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

option(WINNOW_WERROR "Treat warnings as errors" OFF)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Werror=switch;$<$<BOOL:${WINNOW_WERROR}>:-Werror>>")
add_compile_options("$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${WINNOW_WERROR}>>:--Werror=all-warnings>")

set(WINNOW_SANITIZE "" CACHE STRING "The value of -fsanitize, such as address,undefined")
if(WINNOW_SANITIZE)
  add_compile_options(-fsanitize=${WINNOW_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WINNOW_SANITIZE})
endif()

option(WINNOW_FUZZ "Build the libFuzzer target; needs Clang" OFF)

find_program(WINNOW_CCACHE ccache)
if(WINNOW_CCACHE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${WINNOW_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${WINNOW_CCACHE})
endif()

# Makes the target winnow_NAME the installed library winnow::NAME, with the headers of this folder's include/.
function(winnow_library name)
  add_library(winnow::${name} ALIAS winnow_${name})
  set_target_properties(winnow_${name} PROPERTIES EXPORT_NAME ${name})
  get_target_property(type winnow_${name} TYPE)
  set(scope PUBLIC)
  if(type STREQUAL "INTERFACE_LIBRARY")
    set(scope INTERFACE)
  endif()
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(winnow_${name} ${scope}
      $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
  endif()
  target_compile_features(winnow_${name} INTERFACE cxx_std_20)
  install(TARGETS winnow_${name} EXPORT winnow-${name} COMPONENT development)
  install(EXPORT winnow-${name} NAMESPACE winnow:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/winnow COMPONENT development)
endfunction()

# Sets a target's level of optimisation, in a build that optimises. Never choose 0: such a target has its own copies of
# std::string's methods, which the linker may then give to the whole process, gRPC included.
function(winnow_optimise level)
  if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT CMAKE_CXX_FLAGS_RELEASE MATCHES "-O0")
    foreach(target IN LISTS ARGN)
      target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O${level}>)
    endforeach()
  endif()
endfunction()

# For the libraries that a request passes through.
function(winnow_guide_fuzzer target)
  if(WINNOW_FUZZ)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()
