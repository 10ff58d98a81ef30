---
minor_changes:
  - image.yml - nodes can join Slurm with no play, by ``slurm_gpu_config_server`` and one of ``slurm_gpu_munge_key_source``,
    ``_munge_key_command`` and ``_munge_key_in_image``.
  - image.yml - ``gpufleet_image_strip`` removes one machine's identities and the package cache. One run changes the driver's
    branch or installs a kernel, and ``gpufleet_image_all_kernels`` builds for every kernel.
  - image.yml - the manifest has the settings and the tarball's hash, and ``gpufleet_image_manifest`` repeats a build. A preview
    works from a tarball.
  - image.yml - every image has the node tool, by which its GPU units skip themselves on other hardware.
  - bright - ``bright_kernel_modules``, ``bright_kernel_parameters``, ``bright_slurm_accounting``, and pushing
    ``image_registry_images`` to Bright's registry.
bugfixes:
  - An image's prolog and epilog run the site's, which they skipped before Slurm 24.05. Build such images again.
  - A linked ``/var/lib/gpufleet`` no longer makes a run wait for its own lock. A second build on one root is refused, and Ctrl-C
    leaves no empty resolv.conf.
  - bright - a node keeps its roles, queues, exclude lists and GPU settings, or is not moved; ``bright_allow_loss`` overrides that.
    A node with jobs is never moved. An update goes only to nodes that run the image, and is waited for.
  - bright - an image without Bright's daemon is refused, and Bright's own driver and toolkit get no second. The BMCs of GB200 and
    GH200 work.
  - apptainer - no second AppArmor profile attaches to the starter, ``apptainer_version`` counts on the RHEL family, and the
    default releases have the security fixes.
  - image_registry - an image with an uncompressed layer keeps its digest.
