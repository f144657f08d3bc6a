# A cluster of three, for Kubernetes 1.28 or later. docs/install.md has the secret that it needs.
apiVersion: v1
kind: Service
metadata:
  name: hutchmq
spec:
  selector: { app.kubernetes.io/name: hutchmq }
  ports:
    - { name: amqp, port: 5672 }
    - { name: http, port: 15672 }
---
apiVersion: v1
kind: Service
metadata:
  name: hutchmq-nodes
spec:
  clusterIP: None
  # No node is ready until they have found each other.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: hutchmq }
  ports:
    - { name: cluster, port: 25672 }
    - { name: metrics, port: 15692 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hutchmq
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: hutchmq }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hutchmq
spec:
  serviceName: hutchmq-nodes
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: hutchmq }
  template:
    metadata:
      labels: { app.kubernetes.io/name: hutchmq }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: { app.kubernetes.io/name: hutchmq }
      containers:
        - name: hutchmq
          image: hutchmq:0.1.0
          env:
            - name: HUTCHMQ_NODE_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: HUTCHMQ_CLUSTER
              value: 0.0.0.0:25672
            - name: HUTCHMQ_PEERS
              value: 0=hutchmq-0.hutchmq-nodes:25672,1=hutchmq-1.hutchmq-nodes:25672,2=hutchmq-2.hutchmq-nodes:25672
            - name: HUTCHMQ_CLUSTER_SECRET
              valueFrom:
                secretKeyRef: { name: hutchmq, key: cluster-secret }
            - name: HUTCHMQ_DEFAULT_USER
              value: admin
            - name: HUTCHMQ_DEFAULT_PASS
              valueFrom:
                secretKeyRef: { name: hutchmq, key: admin-password }
          ports:
            - { name: amqp, containerPort: 5672 }
            - { name: http, containerPort: 15672 }
            - { name: metrics, containerPort: 15692 }
            - { name: cluster, containerPort: 25672 }
          readinessProbe:
            httpGet: { port: http, path: /api/health/checks/ready-to-serve-clients }
            # A node passes once it can forward clients. This gives it time to catch up before the next one restarts.
            initialDelaySeconds: 30
            periodSeconds: 5
            timeoutSeconds: 5
          # A node without a leader is alive, and a restart would not help it.
          livenessProbe:
            tcpSocket: { port: amqp }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/hutchmq }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
