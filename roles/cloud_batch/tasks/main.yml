---
- name: Write the documents
  gpufleet.core._step:
    name: batch.write
  register: __cloud_batch_result

- name: Say how to submit them
  ansible.builtin.debug:
    msg: "{{ __cloud_batch_result.lines | join('\n') }}"
