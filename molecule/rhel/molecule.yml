---
# A mixed fleet of the RHEL family, with real dnf. Releases 8 and 9 have module streams, and 10 has only versionlock.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${GPUFLEET_LAB_CACHE:-/var/cache/gpufleet-lab}/labs/rhel/inventory.json
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
  playbooks:
    converge: ../../site.yml
scenario:
  test_sequence: [destroy, create, prepare, check, side_effect, converge, idempotence, verify, destroy]
