---
# bright.yml against stand-ins for cmsh and the BMCs, in Bright 8.2 and 10.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
        - --extra-vars=stage_needs_root=true
