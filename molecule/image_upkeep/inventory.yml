---
# These only make the lab's mirror serve both systems.
all:
  hosts:
    debian:
      lab_node: none
    rocky:
      lab_node: none+rocky9
