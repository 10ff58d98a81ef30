---
# `make docs` writes this from PyxisSettings.
argument_specs:
  main:
    short_description: Build Pyxis for the running Slurm, so that srun starts containers
    description:
      - Builds it again after Slurm is upgraded. A missing or stale build stops no job. Keeps a Pyxis of the site's
        own.
    author: The gpufleet project
    options:
      pyxis_version:
        description: The release to build. Empty takes the one that the docs name.
        type: str
        default: ''
      pyxis_source_url:
        description: 'Where its source archive is, in place of GitHub: http, https or file.'
        type: str
        default: ''
      pyxis_source_sha256:
        description: The archive's checksum. It is required for all but the release that the docs name.
        type: str
        default: ''
      pyxis_arguments:
        description: Pyxis's arguments in plugstack.conf, such as runtime_path and container_scope. The same on
          all hosts.
        type: dict
        default: {}
      pyxis_take_over:
        description: Put this role's build in the place of the site's own Pyxis, and keep the arguments of that.
        type: bool
        default: false
      pyxis_on_some_nodes:
        description: Turn Pyxis on although the run has not built it on every node of the cluster.
        type: bool
        default: false
      pyxis_slurm_prefix:
        description: The folder that Slurm is installed under, on a host where no daemon runs and root's PATH lacks
          it.
        type: str
        default: ''
