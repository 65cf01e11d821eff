find_package(benchmark CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_executable(winnow-bench compare.cc cpu.cc division.cc division_cpu.cc harness.cc main.cc)
# It times rules and uses owners that are private to the kernels.
target_include_directories(winnow-bench PRIVATE . ${PROJECT_SOURCE_DIR}/client ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(winnow-bench PRIVATE
  winnow::kernels winnow_workloads benchmark::benchmark CLI11::CLI11 hwy::hwy nlohmann_json::nlohmann_json)
target_compile_options(winnow-bench PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off> $<$<COMPILE_LANGUAGE:CUDA>:-fmad=false>)
winnow_optimise(3 winnow-bench)
set_source_files_properties(division_cpu.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(build "${CMAKE_BUILD_TYPE} ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
if(WINNOW_HAS_CUDA)
  target_sources(winnow-bench PRIVATE division_gpu.cu gpu.cc gpu_peers.cu launch.cc)
  target_link_libraries(winnow-bench PRIVATE CUDA::cudart_static)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  string(APPEND build " with nvcc ${CMAKE_CUDA_COMPILER_VERSION} for sm ${architectures}")
endif()
target_compile_definitions(winnow-bench PRIVATE
  WINNOW_VERSION="${PROJECT_VERSION}" WINNOW_BUILD="${build}" WINNOW_HAS_CUDA=$<BOOL:${WINNOW_HAS_CUDA}>)
