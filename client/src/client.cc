#include "winnow/client.h"

#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/generic/generic_stub.h>

#include "sender.h"

namespace winnow {
namespace {

ServerInfo read_info(const v1::GetServerInfoResponse& response, wire::TensorReader& /*reader*/) {
  return wire::from_wire(response);
}

}  // namespace

Client::Client(const std::string& target, const ClientOptions& options)
    : RemoteCaller(remote::make_unary_transport(std::make_shared<Connection>(target, options))) {}

std::unique_ptr<Stream> Client::stream(size_t max_in_flight) {
  return std::make_unique<Stream>(transport().connection(), max_in_flight);
}

std::shared_ptr<void> Client::allocate_shared(size_t count, size_t element_bytes) {
  Connection& connection = *transport().connection();
  if (connection.shared_memory() == nullptr)
    throw Error(Code::kFailedPrecondition, "a shared array needs a client whose options set shared_memory");
  if (count > SIZE_MAX / element_bytes) throw invalid_argument("an array of ", count, " elements overflows");
  return connection.shared_memory()->allocate(count * element_bytes, connection.effective({}));
}

ServerInfo Client::info(Timeout timeout) {
  return wait_for<ServerInfo>([&](Callback<ServerInfo> done) {
    v1::GetServerInfoRequest request;
    remote::Sender(transport(), timeout, true).send(request, read_info, std::move(done));
  });
}

bool Client::health(Timeout timeout, const std::string& service) {
  // Each health message is one field numbered 1, as these are. Generating the real ones would clash with any program
  // that has them too.
  google::protobuf::StringValue request;
  request.set_value(service);
  google::protobuf::Int32Value response;
  constexpr int kServing = 1;

  const Connection& connection = *transport().connection();
  grpc::ClientContext context;
  connection.prepare(context, deadline_after(connection.effective(timeout)));
  const auto ended = std::make_shared<std::promise<grpc::Status>>();
  grpc::TemplatedGenericStub<google::protobuf::StringValue, google::protobuf::Int32Value> stub(connection.channel());
  const std::string method = "/grpc.health.v1.Health/Check";
  stub.UnaryCall(&context, method, {}, &request, &response,
                 [ended](const grpc::Status& status) { ended->set_value(status); });
  const grpc::Status status = ended->get_future().get();
  if (!status.ok()) throw connection.error_of(status);
  return response.value() == kServing;
}

}  // namespace winnow
