---
- name: Repeat an earlier build
  ansible.builtin.import_tasks: ../../_image/tasks/repeat.yml
  when: gpufleet_image_manifest != ''

- name: Claim the image's root
  gpufleet.core._image_claim:
    step: take
    root: "{{ __bright_root }}"
    break_lock: "{{ gpufleet_break_lock }}"

- name: Work on the image, alone
  block:
    - name: Build the image, and configure Bright
      ansible.builtin.import_tasks: steps.yml
  always:
    - name: Let the root go
      gpufleet.core._image_claim:
        step: release
        root: "{{ __bright_root }}"
