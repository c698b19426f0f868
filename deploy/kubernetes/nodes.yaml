# Nodes keep nothing of their own. They are a StatefulSet only for its stable names, on which the proxies agree.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: equiquant
spec:
  replicas: 3
  serviceName: equiquant-nodes
  podManagementPolicy: Parallel
  minReadySeconds: 40 # The proxies must see a new pod, through DNS caches, before the next one goes.
  selector:
    matchLabels: {app.kubernetes.io/component: node}
  template:
    metadata:
      labels: {app.kubernetes.io/component: node}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set variables named EQUIQUANT_..., like the server's options.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: node}
      initContainers:
        # numba reads its cache only where it can also write.
        - name: kernels
          image: equiquant
          command: [cp, -R, /var/cache/equiquant/numba, /cache]
          volumeMounts:
            - {name: cache, mountPath: /cache}
          resources:
            limits: {cpu: 500m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: node
          image: equiquant
          args:
            - serve
            - --tls-cert=/etc/equiquant/tls/tls.crt
            - --tls-key=/etc/equiquant/tls/tls.key
            - --drain-seconds=5 # The proxies need about one to move the streams.
          env:
            - name: EQUIQUANT_STORE
              valueFrom:
                secretKeyRef: {name: equiquant, key: store}
            - name: EQUIQUANT_WRITE_TOKEN
              valueFrom:
                secretKeyRef: {name: equiquant, key: write-token}
            - name: EQUIQUANT_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: equiquant, key: read-token}
          ports:
            - {name: grpc, containerPort: 50061}
            - {name: https, containerPort: 9461}
          # The first start of a new release may have to migrate the store.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          # Not /healthz, which also fails while the database is down. A restart would not mend that.
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Memory: the defaults of --memory-mib and --queue-mib, the process itself, and snapshots on their way.
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          volumeMounts:
            - {name: tls, mountPath: /etc/equiquant/tls, readOnly: true}
            - {name: cache, mountPath: /var/cache/equiquant}
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: tls
          secret: {secretName: equiquant-tls, defaultMode: 0440}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: equiquant-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true # The proxies check health themselves, and sooner than DNS could tell them.
  selector: {app.kubernetes.io/component: node}
  ports:
    - {name: grpc, port: 50061, targetPort: grpc}
    - {name: https, port: 9461, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: equiquant-nodes
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: node}
