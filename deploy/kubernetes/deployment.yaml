apiVersion: apps/v1
kind: Deployment
metadata:
  name: winnow
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: winnow}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # A surge would wait for a spare GPU.
  # Clients must find a new pod before the next old one goes: 30 s of DNS caching, 30 s of connection age, and a margin.
  minReadySeconds: 75
  template:
    metadata:
      labels: {app.kubernetes.io/name: winnow}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # The grace period below, 30 s for the longest call, 10 s for callers to read their replies, and a margin.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false # They would be variables named WINNOW_*, as the flags are.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: winnow}
      containers:
        - name: winnow
          image: winnow
          env:
            - {name: WINNOW_LOG_FORMAT, value: json}
            # Otherwise a pod that cannot use its GPU holds it, and serves on the CPU.
            - {name: WINNOW_MISSING_GPU, value: fail}
            - {name: WINNOW_SHUTDOWN_GRACE_SECONDS, value: "15"}
            - {name: WINNOW_MAX_CONNECTION_AGE_SECONDS, value: "30"}
            # Otherwise there is a thread for each core of the node.
            - name: WINNOW_CPU_THREADS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50052}
            - {name: metrics, containerPort: 9464}
          resources:
            # No CPU limit: throttling would show in p99.
            requests: {cpu: "4", memory: 4Gi}
            limits: {memory: 4Gi, nvidia.com/gpu: 1}
          # The health port stays plain when TLS is turned on. Overload fails none of these.
          startupProbe:
            grpc: {port: 50052}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            grpc: {port: 50052, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
