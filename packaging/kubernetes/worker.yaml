# The workers of the first broker. For another broker, copy this file and change the names and --connect.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lockgate-worker-0
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lockgate-worker, app.kubernetes.io/instance: "0"}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lockgate-worker, app.kubernetes.io/instance: "0"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 90 # longer than drain_timeout
      containers:
        - name: worker
          image: lockgate
          args:
            - worker
            - --config=/etc/lockgate/lockgate.yaml
            - --slots=4
            - --connect=tcp://lockgate-broker-0.lockgate-broker:5560
            - --key=/etc/lockgate-keys/worker.key
            - --server-key=/etc/lockgate-keys/server.pub
          ports:
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 30
          resources:
            requests: {cpu: "4", memory: 3Gi}
            limits: {memory: 3Gi}
          securityContext:
            # Kubernetes has no narrower way to give a container cgroups of its own. Jobs get none of this.
            privileged: true
            readOnlyRootFilesystem: true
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
            secretName: lockgate-worker
            defaultMode: 256 # 0400
        - name: state
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: lockgate-worker-0
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: lockgate-worker-0}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600 # a worker that stops ends its sessions
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lockgate-worker-0
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: lockgate-worker, app.kubernetes.io/instance: "0"}
