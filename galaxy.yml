---
namespace: gpufleet
name: core
version: 0.1.0
readme: README.md
authors:
  - The gpufleet project
description: NVIDIA drivers, container toolkit and container engines, set up safely on busy clusters
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, nvidia, gpu, docker, hpc]
dependencies: {}
repository: https://example.org/gpufleet/core  # required by Galaxy; the project has no public home yet
build_ignore:
  - ".*"
  - "*/__pycache__"
  - Makefile
  - ansible.cfg
  - collections
  - dist
  - execution-environment.yml
  - gpufleet-batch
  - gpufleet-report
  - hosts.yml
  - base.tar
  - node-image
  - molecule
  - pyproject.toml
  - requirements-*.txt
  - site.yml
  - tests
