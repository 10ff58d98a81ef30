---
# Builds Debian's real NVIDIA module in a Debian 12 image, from Debian's archive.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
        - --extra-vars=stage_needs_root=true
