---
# Builds images from stand-in packages, and boots them as nodes.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
        - --extra-vars=stage_needs_root=true
