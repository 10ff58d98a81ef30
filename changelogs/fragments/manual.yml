---
minor_changes:
  - The manual is organised by task, and each role's README has a play to paste.
  - >-
    ``gpufleet finding ID`` says what a finding of the doctor means and how to fix it. docs/findings.md lists them all.
  - >-
    Many errors, warnings and pending lines are reworded, to name their subject and the remedy. A script should go by exit
    statuses, finding ids and the summary's file, and not by these words. Slurm's drain reasons keep their form.
bugfixes:
  - >-
    The doctor's fix for ``slurm.drained`` names the node, and the one for ``cuda.failed`` no longer blames
    ``CUDA_VISIBLE_DEVICES``, which the trial unsets.
  - After a move of the driver, the run no longer advises a reboot into a kernel that has no NVIDIA module.
  - A NIC that gives no answer within 20 s stops an upgrade, a test between nodes or the role ``gpu_fabric``, and no longer hangs it.
  - A preview no longer says that it would resume a new Slurm node whose slurmd is installed but disabled.
  - A prune leaves Enroot alone while Slurm still loads a Pyxis, and keeps a hook that the site has put in place of ours.
  - Pyxis is turned on only once Slurm's dynamic nodes have it too.
  - A preview names every prolog of the site's that a bare new node lacks.
  - A preview fails, as the run does, on a node with fewer GPUs than ``gpufleet_expected_gpus``.
  - By hand, ``gpufleet doctor``, ``wait`` and ``report`` expect as many GPUs as the node's health check. ``--gpus 0`` turns that off.
  - A warning names each value of a partition that was set with ``scontrol``, and that an edited slurm.conf replaces.
  - needs.yml lists Enroot's files before their checksums are known.
  - A preview fails, as the run does, if a host that has no Slurm yet cannot fetch Pyxis's archive.
