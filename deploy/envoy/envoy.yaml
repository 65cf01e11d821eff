# Sends each call to the less busy of two healthy replicas. The name "winnow" must give an address for each, as the
# Compose service and the headless Kubernetes Service do.
admin:
  address:
    socket_address: {address: 127.0.0.1, port_value: 9901}

static_resources:
  listeners:
    - name: winnow
      address:
        socket_address: {address: 0.0.0.0, port_value: 50051}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: winnow
                codec_type: HTTP2
                # Callers set the deadlines, so every timeout here is off. A stream may be quiet for as long as it likes.
                stream_idle_timeout: 0s
                route_config:
                  virtual_hosts:
                    - name: winnow
                      domains: ["*"]
                      routes:
                        - match: {path: /winnow.v1.Winnow/Stream}
                          # The limit would be on all of a stream's messages together.
                          typed_per_filter_config:
                            envoy.filters.http.body_size_limit:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              disabled: true
                          route:
                            cluster: winnow
                            timeout: 0s
                            # Only its opening is retried. The clients resend what an open stream left unanswered.
                            retry_policy:
                              retry_on: connect-failure,refused-stream
                              num_retries: 2
                              host_selection_retry_max_attempts: 20
                              retry_host_predicate: &elsewhere
                                - name: envoy.retry_host_predicates.previous_hosts
                                  typed_config:
                                    "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                        - match: {prefix: /}
                          # Only a request that fits is retried. The default, 1 MiB, is less than one YOLO head.
                          request_body_buffer_limit: 16777216
                          route:
                            cluster: winnow
                            timeout: 0s
                            # Calls have no side effects. INTERNAL is left out: it may mean that the call broke a GPU.
                            retry_policy:
                              # gRPC cancels a call that reaches a server just as it closes.
                              retry_on: unavailable,cancelled,connect-failure,refused-stream,reset
                              num_retries: 2
                              host_selection_retry_max_attempts: 20
                              retry_host_predicate: *elsewhere
                # Otherwise a call past the limit below gets UNKNOWN.
                local_reply_config:
                  mappers:
                    - filter:
                        status_code_filter:
                          comparison: {op: EQ, value: {default_value: 413, runtime_key: winnow.too_large}}
                      headers_to_add:
                        - header: {key: grpc-status, value: "8"} # RESOURCE_EXHAUSTED
                      body: {inline_string: "the request is past Envoy's max_request_bytes; send less in one call"}
                http_filters:
                  - name: envoy.filters.http.body_size_limit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.body_size_limit.v3.BodySizeLimit
                      max_request_bytes: 268435461 # The servers' --max-message-bytes, and gRPC's prefix of 5.
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: winnow
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      lb_policy: LEAST_REQUEST
      load_assignment:
        cluster_name: winnow
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: winnow, port_value: 50051}
      connect_timeout: 1s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              max_concurrent_streams: 256 # The server's --max-calls-per-connection. More calls open another connection.
      health_checks:
        - grpc_health_check: {}
          interval: 1s
          no_traffic_interval: 1s # Otherwise a minute, until the first call.
          timeout: 2s
          unhealthy_threshold: 2 # Of timeouts and broken connections. NOT_SERVING counts at once.
          healthy_threshold: 1
      common_lb_config:
        # Otherwise, with under half of the replicas healthy, Envoy sends calls to the stopped ones too.
        healthy_panic_threshold: {value: 0}
        update_merge_window: 0s # Otherwise a change of health takes a second more to reach the balancer.
      circuit_breakers:
        thresholds:
          # The servers shed load by bytes, so these are only a backstop.
          - max_requests: 65536
            max_pending_requests: 65536
            retry_budget:
              budget_percent: {value: 20}
              min_retry_concurrency: 256 # Enough for the calls that a dying replica holds.
