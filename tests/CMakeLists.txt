find_package(GTest CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_library(winnow_test_support STATIC
  reference/detect.cc
  reference/nms.cc
  reference/overlap.cc
  reference/reduce.cc
  support/exports.cc
  support/heads.cc
  support/scenes.cc
  support/tensors.cc)
target_include_directories(winnow_test_support PUBLIC .)
target_link_libraries(winnow_test_support PUBLIC winnow::kernels GTest::gmock)
target_compile_options(winnow_test_support PUBLIC -ffp-contract=off)

# Test code is compiled for a quick build. The references, above, do the heavy work.
function(winnow_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE winnow_test_support GTest::gmock_main ${test_LIBRARIES})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  # Run from the project's root, so that a build can be tested on another machine.
  target_compile_definitions(${name} PRIVATE WINNOW_TESTS_DIR="tests" WINNOW_HAS_CUDA=$<BOOL:${WINNOW_HAS_CUDA}>)
  gtest_discover_tests(${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 300)
endfunction()
include(GoogleTest)

winnow_test(kernels-test
  SOURCES
    kernels/detect_test.cc
    kernels/device_memory.cc
    kernels/direct_uploads_test.cc
    kernels/exports_test.cc
    kernels/masks_test.cc
    kernels/nms_cases_test.cc
    kernels/nms_large_test.cc
    kernels/nms_methods_test.cc
    kernels/nms_properties_test.cc
    kernels/padded_calls.cc
    kernels/padded_test.cc
    kernels/plan_test.cc
    kernels/reduce_test.cc
    kernels/same_bits_test.cc
    kernels/targets.cc
    kernels/threads_test.cc
  LIBRARIES hwy::hwy nlohmann_json::nlohmann_json $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)
target_include_directories(kernels-test PRIVATE ${PROJECT_SOURCE_DIR}/kernels)  # The planners are private.
if(WINNOW_HAS_CUDA)
  target_sources(kernels-test PRIVATE kernels/graphs_test.cc)

  add_library(winnow_fake_driver SHARED kernels/fake_driver.cc)
  set_target_properties(winnow_fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fake_driver)
  target_include_directories(winnow_fake_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  winnow_test(device-test SOURCES kernels/device_test.cc LIBRARIES winnow_fake_driver CUDA::cudart_static)
  target_include_directories(device-test PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
endif()

if(NOT WINNOW_SERVICE)
  return()
endif()

if(WINNOW_HAS_CUDA)
  add_executable(winnow-faulty-server server/device_assert.cu server/faulty_server.cc)
  target_link_libraries(winnow-faulty-server PRIVATE winnow_server CUDA::cudart_static)
endif()

add_executable(winnow-late-server server/late_threads.cc ${PROJECT_SOURCE_DIR}/server/main.cc)
target_link_libraries(winnow-late-server PRIVATE winnow_server ${CMAKE_DL_LIBS})

add_executable(stream-driver client/stream_driver.cc)
target_link_libraries(stream-driver PRIVATE winnow::client)

winnow_test(service-test
  SOURCES
    client/encoder_test.cc
    client/files_test.cc
    client/sift_test.cc
    server/answers_test.cc
    server/call_ends_test.cc
    server/pollers_test.cc
    server/resources_test.cc
    server/routing_test.cc
    server/running.cc
    server/scheduler_test.cc
    server/shared_memory_test.cc
    server/tensor_block_test.cc
  LIBRARIES winnow_server winnow::client winnow_files)
target_include_directories(service-test PRIVATE ${PROJECT_SOURCE_DIR}/client)  # The encoder is private.

if(WINNOW_SANITIZE MATCHES thread)
  target_sources(service-test PRIVATE support/grpc_under_tsan.cc)
  set_target_properties(service-test PROPERTIES ENABLE_EXPORTS ON)
endif()

if(WINNOW_FUZZ)
  add_subdirectory(fuzz)
endif()
