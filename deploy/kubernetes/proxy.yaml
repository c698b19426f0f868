apiVersion: apps/v1
kind: Deployment
metadata:
  name: equiquant-proxy
spec:
  replicas: 2
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/component: proxy}
  template:
    metadata:
      labels: {app.kubernetes.io/component: proxy}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 20 # Streams never end by themselves. Once cut, they resume on the other proxy.
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        fsGroup: 99
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: proxy}
      containers:
        - name: haproxy
          image: haproxy:3.2
          args: [-f, /etc/haproxy/haproxy.cfg, -f, /etc/haproxy/nodes.cfg]
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: PROXY_NODE_DOMAIN, value: equiquant-nodes.$(NAMESPACE).svc.cluster.local}
            - {name: PROXY_LISTEN, value: ":50061"}
          ports:
            - {name: grpc, containerPort: 50061}
          readinessProbe:
            tcpSocket: {port: grpc}
            initialDelaySeconds: 3 # Until it has found the nodes.
            periodSeconds: 5
          livenessProbe:
            tcpSocket: {port: grpc}
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"] # Until the Service has stopped sending connections.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 1Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/haproxy, readOnly: true}
            - {name: tls, mountPath: /etc/equiquant/tls, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: config
          configMap: {name: equiquant-proxy}
        - name: tls
          secret: {secretName: equiquant-tls, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: equiquant
spec:
  selector: {app.kubernetes.io/component: proxy}
  ports:
    - {name: grpc, port: 50061, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: equiquant-proxy
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: proxy}
