apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: equiquant-proxy
    files: [haproxy.cfg, nodes.cfg]
