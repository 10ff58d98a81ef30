---
- name: Give up
  block:
    - name: Resume the node
      ansible.builtin.import_role:
        name: gpufleet.core._service
        tasks_from: put_back
  always:
    - name: Unlock it
      gpufleet.core._remove:
        step: unlock

    - name: Fail
      ansible.builtin.fail:
        msg: "{{ __remove_failure }} Nothing was removed."
