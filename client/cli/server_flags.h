#pragma once

#include <string>

#include "cli/option_flags.h"
#include "winnow/client.h"

namespace winnow::cli {

/// How a program reaches its server.
struct ServerFlags {
  std::string target = "127.0.0.1:50051";
  ClientOptions options{};

  void add_to(CLI::App& app) {
    app.add_option("--server", target, "HOST:PORT, several joined by commas, or unix:PATH")
        ->envname("WINNOW_SERVER")
        ->capture_default_str();
    app.add_option_function<double>(
           "--timeout", [this](double seconds) { options.timeout = std::chrono::duration<double>(seconds); },
           "Seconds to wait for each reply")
        ->check(CLI::PositiveNumber)
        ->default_str(options.timeout ? concat(options.timeout->count()) : "");
    app.add_flag("--tls", options.tls, "Use TLS, trusting the system's authorities");
    app.add_option("--tls-ca", options.tls_ca_file, "Use TLS, trusting the authority in this PEM file");
    app.add_option("--tls-cert", options.tls_cert_file, "PEM file of this client's certificate, for mutual TLS");
    app.add_option("--tls-key", options.tls_key_file, "PEM file of its private key");
    app.add_option("--tls-server-name", options.tls_server_name,
                   "Use TLS, expecting this name in the servers' certificates and not the first host of --server");
    app.add_option("--token-file", options.token_file, "File of the bearer token")->envname("WINNOW_TOKEN_FILE");
    app.add_option("--shared-memory", options.shared_memory,
                   "Send tensors by reference; the server's --shared-memory-listen")
        ->type_name("PATH");
    add_switch(app, "--sift", "--no-sift", options.sift,
               "Send only the anchors of a head that can matter; unless set, where that pays");
  }
};

}  // namespace winnow::cli
