# docs/install.md lists the secrets that these need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [broker.yaml, worker.yaml]
configMapGenerator:
  - name: lockgate
    files: [lockgate.yaml]
images:
  - name: lockgate
    newName: registry.example/lockgate
    newTag: 0.1.0
