---
- name: Add Slurm to the image
  ansible.builtin.include_tasks: image.yml
  when: __slurm_gpu_described.is_image

- name: Configure the cluster
  ansible.builtin.include_tasks: cluster.yml
  when: not __slurm_gpu_described.is_image
