---
minor_changes:
  - The ``node`` playbook is the part of ``site`` that needs no other host, for ``ansible-pull``.
  - "``execution-environment.yml`` describes an image for AWX."
  - "``make check-gpu`` and ``gpufleet check-gpu`` compare ``gpu_facts`` with ``nvidia-smi``, and save a hardware profile."
bugfixes:
  - slurm_gpu refuses a new node that it or the controller could not resolve, and always uses ``slurm_gpu_address``.
  - nvidia_driver reports a reboot as pending when Ansible runs on the node itself.
