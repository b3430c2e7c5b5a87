apiVersion: v1
kind: ServiceAccount
metadata:
  name: schedgate
  namespace: schedgate
---
apiVersion: v1
kind: Service
metadata:
  name: schedgate
  namespace: schedgate
spec:
  selector:
    app.kubernetes.io/name: schedgate
  ports:
    - { name: api, port: 7733, targetPort: api }
---
# Gives each replica the DNS name at which the others reach it.
apiVersion: v1
kind: Service
metadata:
  name: schedgate-replicas
  namespace: schedgate
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: schedgate
  ports:
    - { name: api, port: 7733, targetPort: api }
---
# The SQLite store, which needs a block device and not a network file system. The claim is not a volumeClaimTemplate,
# since each replica would then have its own store, and enforce the limits independently.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: schedgate
  namespace: schedgate
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
# A node drain evicts one replica at a time. It may evict a single replica, whose running jobs are unaffected.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: schedgate
  namespace: schedgate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: schedgate
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: schedgate
  namespace: schedgate
spec:
  # More replicas need the secret schedgate-database, and an emptyDir as the volume `data`.
  replicas: 1
  serviceName: schedgate-replicas
  selector:
    matchLabels:
      app.kubernetes.io/name: schedgate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: schedgate
    spec:
      serviceAccountName: schedgate
      # Service links would define SCHEDGATE_* variables, which is the prefix of the gateway's settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7733
        runAsGroup: 7733
        fsGroup: 7733
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: schedgate
      containers:
        - name: schedgate
          # No image is published: build deploy/Dockerfile, push it to your registry, and put its name here.
          image: registry.invalid/schedgate
          args: [serve, --config, /etc/schedgate/settings/schedgate.toml]
          env:
            - { name: SCHEDGATE_LISTEN, value: "0.0.0.0:7733" }
            # The store is in the subdirectory `schedgate`, which the gateway creates and owns.
            - { name: XDG_DATA_HOME, value: /var/lib/schedgate }
            - name: SCHEDGATE_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: schedgate-database, key: url, optional: true }
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - { name: SCHEDGATE_ADVERTISE, value: "$(POD_NAME).schedgate-replicas.schedgate.svc:7733" }
          ports:
            - { name: api, containerPort: 7733 }
          # The kubelet's gRPC probe cannot use TLS. The startup probe allows 30 minutes for a store migration.
          startupProbe:
            httpGet: { path: /healthz, port: api, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: { path: /healthz, port: api, scheme: HTTPS }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: api, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 500m, memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: settings, mountPath: /etc/schedgate/settings, readOnly: true }
            - { name: credentials, mountPath: /etc/schedgate/credentials, readOnly: true }
            - { name: data, mountPath: /var/lib/schedgate }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: settings
          configMap: { name: schedgate }
        - name: credentials
          secret: { secretName: schedgate-credentials, defaultMode: 0440 }
        - name: data
          persistentVolumeClaim: { claimName: schedgate }
        - name: tmp
          emptyDir: {}
