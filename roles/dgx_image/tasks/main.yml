---
- name: Add the cluster's packages and keys
  gpufleet.core._dgx_image:
    skip: "{{ dgx_image_skip }}"
    extra_packages: "{{ dgx_image_extra_packages }}"
    cuda: "{{ dgx_image_cuda }}"
    cuda_version: "{{ dgx_image_cuda_version | string }}"
    driver_version: "{{ __nvidia_driver_result.version | default('', true) }}"
    add_repos: "{{ nvidia_driver_add_repos | default(true) }}"
    driver_repository:
      repo_url: "{{ nvidia_driver_repo_url | default('') }}"
      key_url: "{{ nvidia_driver_key_url | default('') }}"
      key_fingerprint: "{{ nvidia_driver_key_fingerprint | default('') }}"
      ubuntu_cuda_repo_baseurl: "{{ nvidia_driver_ubuntu_cuda_repo_baseurl | default('') }}"
      rhel_cuda_repo_baseurl: "{{ nvidia_driver_rhel_cuda_repo_baseurl | default('') }}"
      rhel_cuda_repo_gpgkey: "{{ nvidia_driver_rhel_cuda_repo_gpgkey | default('') }}"
    ssh_keys_from: "{{ dgx_image_ssh_keys_from }}"
    has_munge_key: >-
      {{ gpufleet_image_slurm | bool and [slurm_gpu_munge_key_source | default(''), slurm_gpu_munge_key_command | default(''),
                                          slurm_gpu_munge_key_in_image | default('')] | select | list != [] }}
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
  register: __dgx_image_result
  when: __platform.skip == ''

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __dgx_image_result }}"
