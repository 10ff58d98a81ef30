---
# Nodes that boot afresh from one image join a Slurm cluster, with no play run on them.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
        - --extra-vars=stage_needs_root=true
