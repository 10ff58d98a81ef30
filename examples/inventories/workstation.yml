---
# The machine that Ansible runs on. See docs/guides/workstation.md.
all:
  hosts:
    localhost:
      ansible_connection: local
      ansible_python_interpreter: /usr/bin/python3  # not that of a virtual environment, which may go away
      gpu_runtime_install_docker: true
      gpu_runtime_docker_shm_size: 1G  # data loaders outgrow Docker's 64 MB
      # gpu_runtime_docker_ulimits: {memlock: -1, stack: 67108864}  # usual for training on several GPUs
