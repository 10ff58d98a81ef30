---
# What every scenario's molecule.yml starts from.
prerun: false
role_name_check: 1
ansible:
  cfg:
    defaults:
      callback_result_format: yaml
      display_skipped_hosts: false
    connection:
      pipelining: true
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
  playbooks:
    create: ../shared/create.yml
    destroy: ../shared/destroy.yml
    prepare: ../shared/prepare.yml
    converge: ../shared/converge.yml
    side_effect: ../shared/unchanged.yml
    verify: ../shared/verify.yml
scenario:
  test_sequence: [destroy, create, prepare, converge, verify, destroy]
