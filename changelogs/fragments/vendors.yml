---
minor_changes:
  - "``gpu_image_check`` and ``gpufleet check-image`` take build arguments and the toolkit's mode. For another node whose
    mode is not given, the verdict is null where the mode decides it."
  - The doctor has the findings ``toolkit.rejected``, ``toolkit.wrong_mode``, ``toolkit.ignores_request`` and ``cdi.no_uvm``.
    A site whose Docker is meant to serve GPUs through CDI alone adds ``toolkit.ignores_request`` to ``gpufleet_doctor_ignore``.
  - nvidia_driver - the kernel's own compiler is installed, GH200, GB200 and GB300 get their module options before the module
    first loads, and RHEL 10 needs no fingerprint.
bugfixes:
  - A config.toml that NVIDIA's runtime rejects is not written, and with such a file nvidia is not given to an engine.
  - container_runtime - an edit for containerd 2 keeps the runtimes of a version 2 import, and works on Docker's stock file.
    Files that MicroK8s and k0s generate, and a runtime with two spellings of ``BinaryName``, are refused.
  - container_runtime - CRI-O is restarted, since it starts no pod with a runtime that it has only reloaded.
  - A node that the GPU Operator manages gets no toolkit or driver, and swap stays on under k3s and RKE2.
  - The CDI spec has ``/dev/nvidia-uvm``, and is there before containers restart at boot. MIG with no instances, Debian's
    open module, a display card, and a site's own path or choice of GPUs no longer fail the run.
  - The doctor and ``check-image`` judge by the toolkit's mode. ``check-image`` knows ``TARGETARCH``, and warns that a GeForce
    has no forward compatibility.
  - kubernetes_gpu - the device plugin is privileged where it serves MIG instances, as toolkit 1.18 needs.
  - gpu_mig - ``devices`` of ``all`` skips GPUs without MIG, and a ``device-filter`` may name a subsystem.
  - nvidia_driver - Canonical's libraries are not taken for a driver, Canonical's and NVIDIA's packages are not mixed,
    versions are ordered as rpm and dpkg do, and all of NVIDIA's listed vGPUs are known.
  - Only passwords are masked, and only in text for people. A truncated download is refused, and YAML is read by PyYAML.
