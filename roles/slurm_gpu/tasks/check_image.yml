---
- name: Check how the image's nodes are to join
  gpufleet.core._slurm:
    step: check_image
    boot: "{{ __slurm_gpu_boot }}"
  vars:
    ansible_python_interpreter: "{{ __any_host.python }}"
  when: __any_host.skip == ''
