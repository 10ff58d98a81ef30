---
# One node's turn. No node fails in it, so that the others of its wave are not left half done.
- name: Take the node out of service
  block:
    - name: Begin
      gpufleet.core._step:
        name: turn.begin
      register: __gpu_upgrade_begun

    - name: Drain it
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: drain
      vars:
        __drain_reason: "{{ __gpu_upgrade_begun.reason }}"
      when: __gpu_upgrade_begun.drains

    - name: See that no work has come just before the drain
      ansible.builtin.import_tasks: look.yml
      when: __gpu_upgrade_begun.is_tried

    - name: Decide whether to go on
      gpufleet.core._step:
        name: turn.decide
      register: __gpu_upgrade_decided

    - name: Wait for its work to end
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: take_out
      vars:
        __drain_reason: "{{ __gpu_upgrade_begun.reason }}"
        __drain_for_reboot: "{{ __gpu_upgrade_begun.reboots }}"
      when: __gpu_upgrade_decided.is_awaited

    - name: Note that it is free
      gpufleet.core._step:
        name: turn.note_free
      when: __gpu_upgrade_decided.is_awaited
  rescue:
    - name: Leave it as it was
      gpufleet.core._step:
        name: turn.note_not_free
        msg: "{{ ansible_failed_result.msg }}"
        work: "{{ ansible_failed_result.work | default([]) }}"

- name: Move it forward
  block:
    - name: Forward
      ansible.builtin.import_tasks: move.yml
      vars:
        __gpu_upgrade_side: new
  rescue:
    - name: Note why it goes back
      gpufleet.core._step:
        name: turn.note_failure
        stage: forward
        msg: "{{ ansible_failed_result.msg }}"

- name: Move it back
  block:
    - name: Back
      ansible.builtin.import_tasks: move.yml
      vars:
        __gpu_upgrade_side: old
  rescue:
    - name: Note that this failed too
      gpufleet.core._step:
        name: turn.note_failure
        stage: back
        msg: "{{ ansible_failed_result.msg }}"
      register: __gpu_upgrade_failed

    - name: Give the drain its reason  # noqa: ignore-errors
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: drain
      vars:
        __drain_reason: "failed, and so did going back. {{ __gpu_upgrade_failed.failure }}"
      ignore_errors: true  # it is drained already, and its end fails

- name: Put it back into service
  block:
    - name: See whether it returns, and with which feature
      gpufleet.core._step:
        name: turn.prepare_return
      register: __gpu_upgrade_prepared

    - name: Resume it
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: put_back
      vars:
        __drain_ran_slurmd: "{{ __gpu_upgrade_begun.ran_slurmd }}"
      when: __gpu_upgrade_prepared.returns
  rescue:
    - name: Note that it is not in service
      gpufleet.core._step:
        name: turn.note_failure
        stage: return
        msg: "{{ ansible_failed_result.msg }}"

- name: End
  gpufleet.core._step:
    name: turn.end
