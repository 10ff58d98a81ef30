---
- name: Repeat an earlier build
  ansible.builtin.import_tasks: ../../_image/tasks/repeat.yml
  when: gpufleet_image_manifest != ''

- name: Claim the image's root
  gpufleet.core._step:
    name: image.claim
    root: "{{ __bright_root }}"

- name: Work on the image, alone
  block:
    - name: Build the image, and configure Bright
      ansible.builtin.import_tasks: steps.yml
  always:
    - name: Let the root go
      gpufleet.core._step:
        name: image.release
        root: "{{ __bright_root }}"
