// The only file of the daemon that includes gRPC, whose headers are slow to compile.

#include "server/daemon/rpc_server.h"

#include <fcntl.h>
#include <unistd.h>

#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "grpc/grpc.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/server_posix.h"
#include "hearth/v1/blobs.grpc.pb.h"
#include "hearth/v1/jobs.grpc.pb.h"
#include "hearth/v1/node.grpc.pb.h"
#include "server/daemon/limits.h"
#include "server/daemon/log.h"
#include "server/daemon/request_checks.h"

namespace hearth {
namespace {

using grpc::ServerContext;
using Parts = RpcServer::Parts;

constexpr int kChunkBytes = 256 << 10;
// How far an upload may run ahead of the disk. Left to itself, gRPC buffers most of a file.
constexpr int kWindowBytes = 1 << 20;
// An error travels in a header of at most 8 KiB, where a byte may take three.
constexpr size_t kMaxErrorBytes = 2000;

absl::StatusOr<Caller> Identify(const UnixListener& listener, ServerContext& context) {
  Caller caller{.cancelled = [&context] { return context.IsCancelled(); }};
  const std::string peer = context.peer();
  if (peer.starts_with("ipv4:") || peer.starts_with("ipv6:")) {
    caller.principal = "loopback";
    return caller;
  }
  int descriptor = -1;
  if (peer.starts_with("fd:") && absl::SimpleAtoi(peer.substr(3), &descriptor)) {
    if (const std::optional<uid_t> user = listener.UserOf(descriptor)) {
      caller.principal = absl::StrCat("uid-", *user);
      caller.admin = *user == 0 || *user == ::geteuid();
      return caller;
    }
  }
  return absl::UnauthenticatedError("cannot tell who is calling from " + peer);
}

// Every call passes through here: `handle` gets a known caller and a request without surprises.
grpc::Status Serve(const Parts& parts, ServerContext* context,
                   const google::protobuf::Message* request,
                   const std::function<absl::Status(const Caller&)>& handle) {
  const absl::StatusOr<Caller> caller = Identify(parts.listener, *context);
  absl::Status status = caller.status();
  if (status.ok() && request != nullptr) status = CheckKnownFields(*request);
  if (status.ok()) status = handle(*caller);
  return {static_cast<grpc::StatusCode>(status.code()),
          Printable(std::string(status.message().substr(0, kMaxErrorBytes)))};
}

template <class Response>
absl::Status Answer(absl::StatusOr<Response> result, Response* response) {
  HEARTH_ASSIGN_OR_RETURN(*response, std::move(result));
  return absl::OkStatus();
}

// Keeps the code of a system error, which might be UNAVAILABLE or NOT_FOUND, from misleading a
// client.
absl::Status StoreError(const absl::Status& status) {
  if (status.ok() || absl::IsInvalidArgument(status) || absl::IsDataLoss(status) ||
      absl::IsAborted(status) || absl::IsResourceExhausted(status)) {
    return status;
  }
  return absl::InternalError(status.message());
}

class BlobsService final : public v1::Blobs::Service {
 public:
  explicit BlobsService(const Parts& parts) : parts_(parts) {}

  grpc::Status FindMissing(ServerContext* context, const v1::FindMissingRequest* request,
                           v1::FindMissingResponse* response) override {
    return Serve(parts_, context, request, [&](const Caller& caller) {
      std::set<std::string> seen;
      for (const std::string& digest : request->digests()) {
        HEARTH_RETURN_IF_ERROR(CheckDigest(digest));
        const BlobId id{.owner = caller.principal, .digest = digest};
        if (!seen.insert(digest).second || parts_.store.Find(id)) continue;
        v1::FindMissingResponse::Missing& missing = *response->add_missing();
        missing.set_digest(digest);
        missing.set_received_bytes(parts_.store.ReceivedBytes(id));
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Upload(ServerContext* context, grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::UploadResponse* response) override {
    return Serve(parts_, context, nullptr, [&](const Caller& caller) {
      std::unique_ptr<BlobStore::Upload> upload;
      v1::UploadRequest request;
      while (reader->Read(&request)) {
        HEARTH_RETURN_IF_ERROR(parts_.admission.NoteActivity());
        HEARTH_RETURN_IF_ERROR(StoreError(Receive(caller, request, upload, *response)));
      }
      return upload == nullptr ? absl::OkStatus() : Incomplete(*upload);
    });
  }

  grpc::Status Download(ServerContext* context, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* writer) override {
    return Serve(parts_, context, request, [&](const Caller& caller) {
      const Admission::Ticket ticket = parts_.admission.AdmitDownload();
      HEARTH_RETURN_IF_ERROR(CheckDigest(request->digest()));
      const std::optional<BlobStore::Blob> blob =
          parts_.store.Find({.owner = caller.principal, .digest = request->digest()});
      if (!blob) return absl::NotFoundError("you have no blob " + request->digest());
      if (request->offset() < 0 || request->offset() > blob->size) {
        return absl::InvalidArgumentError(absl::StrCat(
            "offset ", request->offset(), " is outside a blob of ", blob->size, " bytes"));
      }
      return StoreError(Send(blob->path, request->offset(), *writer));
    });
  }

 private:
  static absl::Status Incomplete(const BlobStore::Upload& upload) {
    return absl::InvalidArgumentError("a blob ended " + WithCommas(upload.remaining_bytes()) +
                                      " bytes short of its size; resume it");
  }

  // `upload` is null between blobs.
  absl::Status Receive(const Caller& caller, const v1::UploadRequest& request,
                       std::unique_ptr<BlobStore::Upload>& upload,
                       v1::UploadResponse& response) const {
    HEARTH_RETURN_IF_ERROR(CheckKnownFields(request));
    if (request.has_header()) {
      if (upload != nullptr) return Incomplete(*upload);
      const v1::UploadRequest::Header& header = request.header();
      HEARTH_RETURN_IF_ERROR(CheckDigest(header.digest()));
      if (!header.has_size() || header.size() < 0 || header.size() > kMaxBlobBytes) {
        return absl::InvalidArgumentError("a blob needs a size from 0 to " +
                                          HumanBytes(kMaxBlobBytes));
      }
      const BlobId id{.owner = caller.principal, .digest = header.digest()};
      HEARTH_ASSIGN_OR_RETURN(upload, parts_.store.BeginUpload(id, header.size(), header.offset()));
    }
    if (upload == nullptr) return absl::InvalidArgumentError("data came without a blob's header");
    HEARTH_RETURN_IF_ERROR(upload->Append(request.data()));
    parts_.traffic.uploaded += std::ssize(request.data());
    response.set_received_bytes(response.received_bytes() + std::ssize(request.data()));
    if (upload->remaining_bytes() == 0) {
      upload.reset();
      response.set_blobs(response.blobs() + 1);
    }
    return absl::OkStatus();
  }

  absl::Status Send(const std::string& path, int64_t offset,
                    grpc::ServerWriter<v1::DownloadResponse>& writer) const {
    HEARTH_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
    v1::DownloadResponse response;
    std::string& data = *response.mutable_data();
    data.resize(kChunkBytes);
    while (true) {
      HEARTH_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(offset, data));
      data.resize(count);
      if (count == 0 || !writer.Write(response)) return absl::OkStatus();
      offset += std::ssize(data);
      parts_.traffic.downloaded += std::ssize(data);
    }
  }

  const Parts& parts_;
};

class JobsService final : public v1::Jobs::Service {
 public:
  explicit JobsService(const Parts& parts) : parts_(parts) {}

  grpc::Status Plan(ServerContext* context, const v1::PlanRequest* request,
                    v1::JobPlan* response) override {
    return Serve(parts_, context, request, [&](const Caller& caller) {
      return Answer(parts_.runner.Plan(caller, request->spec()), response);
    });
  }

  grpc::Status Run(ServerContext* context, const v1::RunRequest* request,
                   grpc::ServerWriter<v1::RunResponse>* writer) override {
    return Serve(parts_, context, request, [&](const Caller& caller) {
      EventStream events([&](const v1::RunResponse& batch) { writer->Write(batch); });
      absl::Status status = parts_.runner.Run(caller, request->spec(), events);
      for (const v1::JobEvent& event : events.unsent().events()) {
        parts_.traffic.downloaded += std::ssize(event.output().contents());
      }
      // The last message goes out in one write with the status.
      if (!events.unsent().events().empty()) writer->WriteLast(events.unsent(), {});
      return status;
    });
  }

 private:
  const Parts& parts_;
};

class NodeService final : public v1::Node::Service {
 public:
  explicit NodeService(const Parts& parts) : parts_(parts) {}

  grpc::Status GetStatus(ServerContext* context, const v1::GetStatusRequest* request,
                         v1::NodeStatus* response) override {
    return Serve(parts_, context, request, [&](const Caller& caller) {
      *response = parts_.status();
      response->set_principal(caller.principal);
      return absl::OkStatus();
    });
  }

  grpc::Status ListResident(ServerContext* context, const v1::ListResidentRequest* request,
                            v1::ListResidentResponse* response) override {
    return Serve(parts_, context, request, [&](const Caller& caller) {
      return Answer(parts_.node.ListResident(caller), response);
    });
  }

  grpc::Status Evict(ServerContext* context, const v1::EvictRequest* request,
                     v1::EvictResponse* response) override {
    return Serve(parts_, context, request, [&](const Caller& caller) {
      return Answer(parts_.node.Evict(caller, *request), response);
    });
  }

  grpc::Status Drain(ServerContext* context, const v1::DrainRequest* request,
                     v1::DrainResponse* response) override {
    return Serve(parts_, context, request, [&](const Caller& caller) {
      if (!caller.admin) {
        return absl::PermissionDeniedError(
            "only root and the daemon's own user may stop it, through its Unix socket");
      }
      response->set_draining(parts_.admission.Drain(request->only_if_idle()));
      response->set_jobs(parts_.admission.jobs());
      response->set_pid(::getpid());
      if (response->draining()) {
        LogInfo("asked to stop by " + caller.principal);
        parts_.on_drain();
      }
      return absl::OkStatus();
    });
  }

  grpc::Status SelfTest(ServerContext* context, const v1::SelfTestRequest* request,
                        v1::SelfTestResponse* response) override {
    return Serve(parts_, context, request, [&](const Caller& caller) -> absl::Status {
      HEARTH_ASSIGN_OR_RETURN(const Admission::Ticket ticket, parts_.admission.AdmitJob());
      return Answer(parts_.node.SelfTest(caller), response);
    });
  }

 private:
  const Parts& parts_;
};

}  // namespace

struct RpcServer::State {
  explicit State(Parts given) : parts(std::move(given)) {}

  const Parts parts;
  BlobsService blobs{parts};
  JobsService jobs{parts};
  NodeService node{parts};
  int tcp_port = 0;
  std::unique_ptr<grpc::Server> server;
};

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Parts parts,
                                                            const std::string& tcp_address) {
  // Never undone: after a large download, shutting gRPC down waits ten seconds for a thread.
  grpc_init();
  auto state = std::make_unique<State>(std::move(parts));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.RegisterService(&state->blobs);
  builder.RegisterService(&state->jobs);
  builder.RegisterService(&state->node);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kWindowBytes);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Otherwise a second daemon would share the port without a word.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // With the default of 2, calls in quick succession each start and end a thread.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 8);
  if (!tcp_address.empty()) {
    builder.AddListeningPort(tcp_address, grpc::InsecureServerCredentials(), &state->tcp_port);
  }
  state->server = builder.BuildAndStart();
  if (state->server == nullptr) {
    return absl::FailedPreconditionError("cannot listen on " + tcp_address +
                                         "; is the port taken?");
  }
  return std::unique_ptr<RpcServer>(new RpcServer(std::move(state)));
}

RpcServer::RpcServer(std::unique_ptr<State> state) : state_(std::move(state)) {}

RpcServer::~RpcServer() {
  // Time for last replies to leave. An idle client never acknowledges the goodbye, and uses it all.
  constexpr std::chrono::milliseconds kFarewell(500);
  state_->server->Shutdown(std::chrono::system_clock::now() + kFarewell);
}

void RpcServer::Adopt(int descriptor) {
  grpc::AddInsecureChannelFromFd(state_->server.get(), descriptor);
}

void RpcServer::ReportDraining() { state_->server->GetHealthCheckService()->Shutdown(); }

int RpcServer::tcp_port() const { return state_->tcp_port; }

}  // namespace hearth
