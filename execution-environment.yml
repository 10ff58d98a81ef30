---
# For ansible-builder, after `make dist`. See docs/scale.md.
version: 3
images:
  base_image:
    name: docker.io/redhat/ubi9:latest
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.16
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - name: dist/gpufleet-core.tar.gz
        type: file
  system:
    - openssh-clients [platform:rpm]
additional_build_files:
  - src: dist/gpufleet-core.tar.gz
    dest: dist
additional_build_steps:
  append_final:
    - ENV ANSIBLE_PIPELINING=true
