---
- name: Ask the doctor
  gpufleet.core._doctor:
    gpus: "{{ gpufleet_expected_gpus }}"
    ignore: "{{ __doctor_ignore }}"
    container: "{{ gpufleet_doctor_container or omit }}"
    cuda: "{{ gpufleet_doctor_cuda }}"
    timeout: "{{ gpufleet_doctor_timeout }}"
    fail_on: "{{ __doctor_fail_on | default('never') }}"
  register: __doctor_result
