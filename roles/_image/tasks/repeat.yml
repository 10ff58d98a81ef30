---
- name: Read the manifest
  gpufleet.core._step:
    name: image.read_manifest
  register: __image_repeated

- name: Take its settings and its versions  # noqa: var-naming[no-jinja] var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    "{{ item.key }}": "{{ item.value }}"
  loop: "{{ __image_repeated.settings | combine({'__gpufleet_image_pins': __image_repeated.pins}) | dict2items }}"
  loop_control:
    label: "{{ item.key }}"

- name: Refuse other versions than the manifest's
  gpufleet.core._step:
    name: image.refuse_other_versions
    fixed: "{{ __image_repeated.fixed }}"
