---
- name: Turn nodes into GPU container hosts
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  vars:
    # The one step runs for any of these tags, and does the roles that they choose. Skipping one must not skip it.
    __gpufleet_tags:
      [nvidia_driver, nvidia_container_toolkit, gpu_runtime, gpu_config, gpu_health,
       image_registry, kubernetes_gpu, slurm_gpu, apptainer, gpu_doctor, gpufleet_prepare]
  roles:
    - role: gpufleet.core._node
      tags: ["{{ __gpufleet_tags | difference(ansible_skip_tags) }}"]
