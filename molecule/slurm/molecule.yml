---
# A new cluster on bare hosts: a controller and two nodes.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${GPUFLEET_LAB_CACHE:-/var/cache/gpufleet-lab}/labs/slurm/inventory.json
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
  playbooks:
    converge: ../../site.yml
scenario:
  test_sequence: [destroy, create, prepare, check, side_effect, converge, idempotence, verify, destroy]
