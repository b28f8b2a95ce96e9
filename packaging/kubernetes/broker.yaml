# A StatefulSet, since each broker keeps its signing key and has workers of its own, which find it by name.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lockgate-broker
spec:
  serviceName: lockgate-broker
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: lockgate-broker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lockgate-broker}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 90 # longer than drain_timeout
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: broker
          image: lockgate
          args: [serve, --config, /etc/lockgate/lockgate.yaml, --state, /var/lib/lockgate/state]
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: lockgate-broker, key: postgres-password}
          ports:
            - {name: jobs, containerPort: 5555}
            - {name: workers, containerPort: 5560}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 30
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/lockgate, readOnly: true}
            - {name: keys, mountPath: /etc/lockgate-keys, readOnly: true}
            - {name: state, mountPath: /var/lib/lockgate}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: lockgate}
        - name: keys
          secret:
            secretName: lockgate-broker
            defaultMode: 288 # 0440
            items: [{key: server.key, path: server.key}]
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: lockgate-broker
spec:
  clusterIP: None
  # A broker that is draining still needs its workers.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: lockgate-broker}
  ports:
    - {name: workers, port: 5560}
    - {name: metrics, port: 9464}
---
apiVersion: v1
kind: Service
metadata:
  name: lockgate
spec:
  sessionAffinity: ClientIP # a session lives at one broker
  selector: {app.kubernetes.io/name: lockgate-broker}
  ports:
    - {name: jobs, port: 5555}
