---
# The machine that Ansible runs on. See docs/guides/workstation.md.
all:
  hosts:
    localhost:
      ansible_connection: local
      ansible_python_interpreter: /usr/bin/python3  # not that of a virtual environment, which may go away
      gpu_runtime_install_docker: true
      # Usual for training; leave them out to keep Docker's defaults.
      gpu_runtime_docker_shm_size: 1G
      gpu_runtime_docker_ulimits:
        memlock: -1
        stack: 67108864
