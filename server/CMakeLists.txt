find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)

# Off the path of a call, and slow to optimise.
add_library(winnow_server_setup STATIC flags.cc log.cc)
target_compile_definitions(winnow_server_setup PRIVATE WINNOW_VERSION="${PROJECT_VERSION}")
target_link_libraries(winnow_server_setup
  PRIVATE winnow::kernels CLI11::CLI11 gRPC::grpc++ nlohmann_json::nlohmann_json protobuf::libprotobuf spdlog::spdlog)
if(gRPC_VERSION VERSION_GREATER_EQUAL 1.65)  # It logs through Abseil.
  target_link_libraries(winnow_server_setup PRIVATE absl::log_globals absl::log_initialize absl::log_sink_registry)
endif()
winnow_optimise(1 winnow_server_setup)

add_library(winnow_server STATIC
  allocator.cc
  edge/acceptor.cc
  edge/access.cc
  edge/catalog.cc
  edge/codec.cc
  edge/dispatcher.cc
  edge/exchange.cc
  edge/health.cc
  edge/listener.cc
  edge/pollers.cc
  edge/registrar.cc
  edge/rpc.cc
  edge/service.cc
  edge/stream.cc
  edge/tensor_block.cc
  executors.cc
  hardware.cc
  memory.cc
  metrics.cc
  metrics_page.cc
  operations/boxes.cc
  operations/detect.cc
  operations/fuse.cc
  operations/nms.cc
  operations/reduce.cc
  process.cc
  routing/gpu_watch.cc
  scheduler/scheduler.cc
  server.cc
  shared_memory/region.cc
  shared_memory/regions.cc
  sockets.cc)
target_include_directories(winnow_server PUBLIC .)
target_compile_definitions(winnow_server PRIVATE WINNOW_VERSION="${PROJECT_VERSION}")
target_link_libraries(winnow_server
  PUBLIC winnow::kernels winnow::proto
  PRIVATE winnow_server_setup absl::synchronization gRPC::grpc++_reflection OpenSSL::SSL PkgConfig::microhttpd
    prometheus-cpp::core)
if(NOT WINNOW_SANITIZE)  # A sanitizer brings its own allocator.
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(winnow_server PRIVATE PkgConfig::jemalloc)
  target_compile_definitions(winnow_server PRIVATE WINNOW_JEMALLOC)
endif()
winnow_guide_fuzzer(winnow_server)

add_executable(winnow-server main.cc)
target_link_libraries(winnow-server PRIVATE winnow_server)
install(TARGETS winnow-server COMPONENT programs)
