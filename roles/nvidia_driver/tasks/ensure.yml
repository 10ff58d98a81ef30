---
- name: Install and load the driver
  gpufleet.core._driver:
    branch: "{{ nvidia_driver_branch | string }}"
    ubuntu_branch: "{{ nvidia_driver_ubuntu_branch | string }}"
    rhel_branch: "{{ nvidia_driver_rhel_branch | string }}"
    version: "{{ nvidia_driver_package_version | string }}"
    state: "{{ nvidia_driver_package_state }}"
    modules: "{{ nvidia_driver_modules }}"
    source: "{{ nvidia_driver_source }}"
    ubuntu_install_from_cuda_repo: "{{ nvidia_driver_ubuntu_install_from_cuda_repo }}"
    fabric_manager: "{{ nvidia_driver_fabric_manager }}"
    imex: "{{ nvidia_driver_imex }}"
    hold: "{{ nvidia_driver_hold }}"
    persistence: "{{ nvidia_driver_persistence_mode_on }}"
    peermem: "{{ nvidia_driver_peermem }}"
    module_params: "{{ nvidia_driver_module_params }}"
    module_file: "{{ nvidia_driver_module_file }}"
    signing_key: "{{ nvidia_driver_signing_key }}"
    signing_certificate: "{{ nvidia_driver_signing_certificate }}"
    skip_reboot: "{{ nvidia_driver_skip_reboot }}"
    add_repos: "{{ nvidia_driver_add_repos }}"
    repo_url: "{{ nvidia_driver_repo_url }}"
    key_url: "{{ nvidia_driver_key_url }}"
    key_fingerprint: "{{ nvidia_driver_key_fingerprint }}"
    ubuntu_cuda_repo_baseurl: "{{ nvidia_driver_ubuntu_cuda_repo_baseurl }}"
    rhel_cuda_repo_baseurl: "{{ nvidia_driver_rhel_cuda_repo_baseurl }}"
    rhel_cuda_repo_gpgkey: "{{ nvidia_driver_rhel_cuda_repo_gpgkey }}"
    has_rebooted: "{{ __nvidia_driver_has_rebooted | default(false) }}"
    expected_kernel: "{{ __nvidia_driver_result.next_kernel if __nvidia_driver_has_rebooted | default(false) else '' }}"
    extra_packages: "{{ dgx_image_extra_packages | default([]) }}"
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
  register: __nvidia_driver_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __nvidia_driver_result }}"
