---
# Takes the result of a step as __platform_result.
- name: Say what changes, and what is pending
  ansible.builtin.debug:
    msg: "{{ __platform_result.summary }}"
  when: __platform_result.summary is defined
