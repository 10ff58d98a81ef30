---
all:
  vars:
    gpu_runtime_install_docker: false
    slurm_gpu_settings: {}
    slurm_gpu_cgroup_settings: {}
    gpu_upgrade_timeout: 3
  hosts:
    docker: {lab_node: l4+debian12}
    rocky: {lab_node: l4+rocky9}
  children:
    slurm_controllers:
      hosts:
        head: {lab_node: none+cluster+with-slurm}
    slurm_nodes:
      hosts:
        gpu1: {lab_node: hgx-h100+cluster+slurm+with-slurm}
        gpu2: {lab_node: l4+cluster+slurm+with-slurm, gpu_upgrade_driver: 595.71.05}
        gpu3: {lab_node: l4+cluster+slurm+with-slurm, gpu_upgrade_driver: 595.71.05}
