---
- name: Take the node out of service
  block:
    - name: Lock it
      gpufleet.core._step:
        name: remove.lock
      register: __remove_locked

    - name: Drain it, and wait for its work to end
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: take_out
      vars:
        __drain_reason: gpufleet is being removed

    - name: Rehearse it again, with what still runs
      gpufleet.core._step:
        name: remove.survey
        is_drained: true
      when: not ansible_check_mode
  rescue:
    # It fails only at the end, or Ansible would not go on to the other nodes.
    - name: Pass it over
      ansible.builtin.set_fact:
        __remove_passed_over: "{{ ansible_failed_result.msg }} Nothing was removed from this node."

    - name: Give it back
      when: __remove_locked is succeeded
      block:
        - name: Resume it
          ansible.builtin.import_role:
            name: gpufleet.core._drain
            tasks_from: put_back
      always:
        - name: Unlock it
          gpufleet.core._step:
            name: remove.unlock

- name: Undo its own part
  ansible.builtin.import_tasks: node.yml
  when: __remove_passed_over is not defined
