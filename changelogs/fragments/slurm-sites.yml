---
minor_changes:
  - slurm_gpu - a new node joins drained, and is resumed once it has the site's scripts and a switch and passes the doctor.
    ``slurm_gpu_resume_new_nodes`` turns the resuming off.
  - slurm_gpu - ``slurm_gpu_like`` and ``slurm_gpu_switch`` place a new node. ``slurm_gpu_packages`` and
    ``slurm_gpu_repo_url`` install the site's own Slurm, and a release that the controller cannot talk to is refused.
  - slurm_gpu - shards, MPS and the partition can differ by node, and an empty ``slurm_gpu_compute_modes`` takes the prolog
    and epilog out again.
  - The doctor has the findings ``slurm.invalid``, ``slurm.no_script`` and ``slurm.no_switch``.
bugfixes:
  - slurm_gpu - a host whose slurmd runs under an alias, with ``-N``, with ``-Z`` or as ``localhost`` is not defined a second
    time. If an earlier run has added such a record, delete it from slurm.conf and gres.conf.
  - slurm_gpu - builds with another sysconfdir or without ``auth/none``, ``slurm.jwks``, munged's ``--key-file`` and a backup
    controller in charge all work. Under ``auth/slurm`` the boot gate can drain, and the prolog leaves slurmd its socket.
  - slurm_gpu - the earlier files are put back if a slurmd rejects the new ones, and no file is written unless every host
    can write its own.
  - A dead host no longer ends ``site.yml``, ``upgrade.yml`` or ``remove.yml`` for the others.
  - slurm_gpu - the cluster's variables no longer depend on ``--limit``. Two hosts that contradict each other are refused.
  - slurm_gpu - power saving's exclusions and nodes' weights and features that were set with scontrol survive a change, and a
    newer edit of a partition in slurm.conf is honoured.
  - slurm_gpu - topology.conf and Slurm's other files follow the controller's, a new node inherits no hardware from
    ``NodeName=DEFAULT``, and a GPU type that differs between slurm.conf and gres.conf is corrected.
  - The Slurm editors take ``PowerAction`` records and comments that are not UTF-8, and refuse to edit files that AWS
    ParallelCluster or slurm-gcp generate.
  - slurm_gpu - ``slurm_gpu_settings`` that are set only for nodes were ignored, and now take effect. Preview the first run.
