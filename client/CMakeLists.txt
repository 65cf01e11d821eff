find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_library(winnow_client STATIC
  src/caller.cc
  src/client.cc
  src/connection.cc
  src/encoder.cc
  src/loan.cc
  src/operations.cc
  src/region.cc
  src/shared_memory.cc
  src/sift.cc
  src/stream.cc
  src/target.cc
  src/unary.cc)
winnow_library(client)
target_link_libraries(winnow_client PUBLIC winnow::types PRIVATE winnow::proto)

# The distributions' libcsv and utf8proc have no CMake packages.
find_path(WINNOW_CSV_HEADERS csv.h REQUIRED)
find_library(WINNOW_CSV csv REQUIRED)
find_path(WINNOW_UTF8PROC_HEADERS utf8proc.h REQUIRED)
find_library(WINNOW_UTF8PROC utf8proc REQUIRED)

add_library(winnow_files STATIC
  files/array_boxes.cc
  files/coco_boxes.cc
  files/collector.cc
  files/column_names.cc
  files/columns.cc
  files/csv.cc
  files/csv_boxes.cc
  files/csv_tensor.cc
  files/files.cc
  files/input.cc
  files/json.cc
  files/labels.cc
  files/line_formats.cc
  files/npy.cc
  files/numbers.cc
  files/raw.cc
  files/table.cc
  files/text.cc)
target_include_directories(winnow_files PUBLIC . PRIVATE ${WINNOW_CSV_HEADERS} ${WINNOW_UTF8PROC_HEADERS})
target_link_libraries(winnow_files PUBLIC winnow::types
  PRIVATE ${WINNOW_CSV} ${WINNOW_UTF8PROC} nlohmann_json::nlohmann_json)
winnow_guide_fuzzer(winnow_files)

# What the two commands share.
add_library(winnow_cli STATIC cli/svg.cc cli/terminal.cc)

add_executable(winnow
  cli/calls.cc
  cli/data_set.cc
  cli/detect_command.cc
  cli/detect_report.cc
  cli/engine.cc
  cli/ensemble.cc
  cli/flag_names.cc
  cli/fuse_command.cc
  cli/info_command.cc
  cli/json_output.cc
  cli/main.cc
  cli/nms_calls.cc
  cli/nms_command.cc
  cli/nms_data_set.cc
  cli/nms_picture.cc
  cli/nms_report.cc
  cli/print.cc
  cli/reduce_command.cc)
target_link_libraries(winnow PRIVATE winnow::kernels winnow_cli)

# It links the kernels to know the right answers. The client library does not.
add_executable(winnow-loadgen
  loadgen/file_requests.cc
  loadgen/main.cc
  loadgen/report.cc
  loadgen/requests.cc
  loadgen/run.cc
  loadgen/traffic.cc)
target_link_libraries(winnow-loadgen PRIVATE winnow::kernels winnow_cli winnow_workloads)

foreach(target winnow_cli winnow winnow-loadgen)
  target_link_libraries(${target} PRIVATE winnow::client winnow_files CLI11::CLI11 nlohmann_json::nlohmann_json)
  target_compile_definitions(${target} PRIVATE WINNOW_VERSION="${PROJECT_VERSION}")
endforeach()
install(TARGETS winnow winnow-loadgen COMPONENT programs)
winnow_optimise(1 winnow_cli winnow)
