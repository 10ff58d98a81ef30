---
# Takes the result of a step as __platform_result. It is for a role that is used alone.
- name: Say what changes, and what is pending
  ansible.builtin.debug:
    msg: "{{ __platform_result.summary }}"
  when: __platform_result.summary is defined and __platform_result.is_summed_up is not defined
