# retryd as a native sidecar (Kubernetes 1.29 or later): it is ready before the application
# starts, and stops after the application has. Replace both image names with your own.
# If you add a store, give it a persistent volume.
apiVersion: v1
kind: ConfigMap
metadata:
  name: checkout-retryd
data:
  retryd.yaml: |
    listeners:
      - address: 127.0.0.1:3128
    admin:
      # The kubelet and Prometheus come to the pod's address. The brackets suit IPv4 and IPv6.
      # For `kubectl port-forward`, make it 0.0.0.0:9902, or "[::]:9902" for IPv6.
      address: "[${POD_IP}]:9902"
      # Probes come from the node or a link-local address. Narrow the rest to your cluster's ranges.
      allow_clients:
        - "${NODE_IP}"
        - "${POD_IP}"
        - 169.254.0.0/16
        - "fe80::/10"
        - 127.0.0.0/8
        - 10.0.0.0/8
        - 172.16.0.0/12
        - 192.168.0.0/16
        - 100.64.0.0/10
        - "fc00::/7"
      # For `kubectl exec POD -c retryd -- retryd tail`, and the like.
      control: unix:/run/retryd/control.sock
    log: {format: json}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9902"
    spec:
      # The application's own shutdown, and then retryd's drain_timeout.
      terminationGracePeriodSeconds: 65
      initContainers:
        - name: retryd
          image: retryd
          imagePullPolicy: IfNotPresent
          restartPolicy: Always
          args: [-c, /etc/retryd/retryd.yaml]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          ports:
            - {name: admin, containerPort: 9902}
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/retryd, readOnly: true}
            - {name: spill, mountPath: /tmp}
            - {name: control, mountPath: /run/retryd}
      containers:
        - name: checkout
          image: checkout
          env:
            - {name: http_proxy, value: "http://127.0.0.1:3128"}
            # Cloud SDKs fetch credentials from addresses that retryd denies.
            - name: no_proxy
              value: localhost,127.0.0.1,169.254.169.254,169.254.170.23,fd00:ec2::23,metadata.google.internal
      volumes:
        - name: config
          configMap: {name: checkout-retryd}
        - name: spill
          emptyDir: {sizeLimit: 2Gi} # above process.replay_disk
        - name: control
          emptyDir: {medium: Memory}
