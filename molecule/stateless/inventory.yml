---
# These only make the lab's mirror serve both systems.
all:
  hosts:
    trixie:
      lab_node: none
    bookworm:
      lab_node: none+debian12
