---
- name: Read the manifest
  gpufleet.core._image_manifest:
    path: "{{ gpufleet_image_manifest }}"
  register: __image_repeated

- name: Take its settings  # noqa: var-naming[no-jinja] var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    "{{ item.key }}": "{{ item.value }}"
  loop: "{{ __image_repeated.settings | dict2items }}"
  loop_control:
    label: "{{ item.key }}"

- name: Refuse other versions than the manifest's
  ansible.builtin.assert:
    that: lookup('ansible.builtin.vars', item.key, default=item.value) | string == item.value | string
    fail_msg: "A repeated build takes {{ item.key }} from the manifest. Leave out one of the two."
    quiet: true
  loop: "{{ __image_repeated.fixed | dict2items }}"
  loop_control:
    label: "{{ item.key }}"
