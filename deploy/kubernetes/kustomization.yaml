# Needs two secrets, equiquant and equiquant-tls, and an overlay that names your image. See docs/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [nodes.yaml, proxy.yaml, ../haproxy]
labels:
  - pairs: {app.kubernetes.io/name: equiquant}
    includeSelectors: true
images:
  # A name that no registry serves, so that a missing overlay cannot pull a stranger's image.
  - {name: equiquant, newName: registry.invalid/equiquant}
