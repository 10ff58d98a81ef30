---
# A real cluster of one node, and a registry.
scenario:
  name: kubernetes
