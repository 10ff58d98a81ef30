---
- name: Give up
  block:
    - name: Resume the node
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: put_back
  always:
    - name: Unlock it
      gpufleet.core._step:
        name: remove.unlock

    - name: Fail
      ansible.builtin.fail:
        msg: "{{ __remove_failure }} Nothing was removed."
