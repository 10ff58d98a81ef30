---
# An image's second day: another driver or kernel, a repeated build, and other hardware.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
        - --extra-vars=stage_needs_root=true
