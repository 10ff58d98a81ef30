---
# Each node has other engines, set up and in use before the first run.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${GPUFLEET_LAB_CACHE:-/var/cache/gpufleet-lab}/labs/engines/inventory.json
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
  playbooks:
    converge: ../../site.yml
scenario:
  test_sequence: [destroy, create, prepare, check, side_effect, converge, idempotence, verify, destroy]
