---
# Runs the clouds' documents on nodes as each platform delivers them.
scenario:
  name: batch
