set(generated ${CMAKE_CURRENT_BINARY_DIR}/winnow/v1/winnow)
add_custom_command(
  OUTPUT ${generated}.pb.cc ${generated}.pb.h ${generated}.grpc.pb.cc ${generated}.grpc.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
    --grpc_out ${CMAKE_CURRENT_BINARY_DIR} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
    winnow/v1/winnow.proto
  DEPENDS winnow/v1/winnow.proto)

# Installed only because winnow::client links it: its headers are not public.
add_library(winnow_proto STATIC
  ${generated}.grpc.pb.cc
  ${generated}.pb.cc
  wire/detect.cc
  wire/enums.cc
  wire/fuse.cc
  wire/nms.cc
  wire/reduce.cc
  wire/service.cc
  wire/status.cc
  wire/tensor.cc)
winnow_library(proto)
target_include_directories(winnow_proto PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_include_directories(winnow_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(winnow_proto PUBLIC winnow::types gRPC::grpc++ protobuf::libprotobuf)
winnow_guide_fuzzer(winnow_proto)
install(FILES winnow/v1/winnow.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/winnow/proto/winnow/v1 COMPONENT development)
