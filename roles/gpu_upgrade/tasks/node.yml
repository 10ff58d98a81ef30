---
# No node fails before its end, so that the others of its batch are not left half done.
- name: Stop after a batch in which a node failed or was lost
  ansible.builtin.assert:
    that: ansible_play_hosts_all | difference(ansible_play_hosts) == []
    fail_msg: "The rollout stopped at {{ ansible_play_hosts_all | difference(ansible_play_hosts) | join(', ') }}."
    quiet: true

- name: Begin
  gpufleet.core._step:
    name: upgrade.begin
    reboots: "{{ __gpu_upgrade.reboots }}"
  register: __gpu_upgrade_begun

- name: Take the node out of service
  when: __gpu_upgrade_begun.has_moved or not gpu_upgrade_cancel | bool
  block:
    - name: Drain it, and wait for its work to end
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: take_out
      vars:
        __drain_reason: its driver is being changed
        __drain_for_reboot: "{{ __gpu_upgrade.reboots }}"

    - name: Note that it is free
      ansible.builtin.set_fact:
        __gpu_upgrade_is_free: true
  rescue:
    - name: Leave it as it was
      ansible.builtin.set_fact:
        __gpu_upgrade_failure: >-
          {{ ansible_failed_result.msg }}
          {{ 'An earlier run has moved it part of the way.' if __gpu_upgrade_begun.has_moved else 'The node was not changed.' }}
        __gpu_upgrade_stays_drained: "{{ __gpu_upgrade_begun.has_moved }}"

- name: Move it forward
  when: __gpu_upgrade_is_free is defined and not gpu_upgrade_cancel | bool
  block:
    - name: Forward
      ansible.builtin.import_tasks: move.yml
      vars:
        __gpu_upgrade_side: new
  rescue:
    - name: Note why it goes back
      ansible.builtin.set_fact:
        __gpu_upgrade_failure: "{{ ansible_failed_result.msg }}"

- name: Move it back
  when: __gpu_upgrade_is_free is defined and (gpu_upgrade_cancel | bool or __gpu_upgrade_failure is defined)
  block:
    - name: Back
      ansible.builtin.import_tasks: move.yml
      vars:
        __gpu_upgrade_side: old

    - name: Report
      ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
      vars:
        __platform_result: "{{ __gpu_upgrade_brought_up }}"
  rescue:
    - name: Note that this failed too
      ansible.builtin.set_fact:
        __gpu_upgrade_failure: >-
          {{ __gpu_upgrade_failure ~ ' Going back failed too.' if __gpu_upgrade_failure is defined else 'Going back failed.' }}
          {{ ansible_failed_result.msg }}
        __gpu_upgrade_stays_drained: true

    - name: Give the drain its reason  # noqa: ignore-errors
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: drain
      vars:
        __drain_reason: "failed, and so did going back. {{ __gpu_upgrade_failure }}"
      ignore_errors: true  # it is drained already, and its end fails

- name: Put it back into service
  when: not __gpu_upgrade_stays_drained | default(false) | bool
  block:
    - name: Resume it
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: put_back
      vars:
        __drain_ran_slurmd: "{{ __gpu_upgrade_begun.ran_slurmd }}"
  rescue:
    - name: Note that it is not in service
      ansible.builtin.set_fact:
        __gpu_upgrade_failure: "{{ (__gpu_upgrade_failure | default('') ~ ' ' ~ ansible_failed_result.msg) | trim }}"
        __gpu_upgrade_stays_drained: true

- name: End, and stop the rollout after a failure
  gpufleet.core._step:
    name: upgrade.end
    failure: "{{ __gpu_upgrade_failure | default('') }}"
    stays_drained: "{{ __gpu_upgrade_stays_drained | default(false) | bool }}"
  register: __gpu_upgrade_ended

- name: Say how it has ended
  ansible.builtin.debug:
    msg: "{{ __gpu_upgrade_ended.ending }}"
