---
# gpu1 is in use, with the site's own Docker. gpu2 and slurm1 are fresh. cpu1 has no GPU.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${GPUFLEET_LAB_CACHE:-/var/cache/gpufleet-lab}/labs/default/inventory.json
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
  playbooks:
    converge: ../../site.yml
scenario:
  test_sequence: [destroy, create, prepare, check, side_effect, converge, idempotence, verify, destroy]
