---
all:
  children:
    bright_heads:
      vars:
        bright_nodes: node001,dgx[01-02]
        bright_macs: {dgx01: "02:00:00:00:00:01"}
        bright_bmcs: {node001: 127.0.0.2, dgx01: 127.0.0.3, dgx02: 127.0.0.4}
        bright_bmc_user: root
        bright_bmc_password: bmc secret
        bright_bmc_ca_file: /var/lib/lab/bmc.crt
        bright_image_tarball: /root/images/base.tar
        gpufleet_image_gpu: dgx-h100
      hosts:
        ten:
          lab_node: none+cluster
          bright_registry: own
          bright_slurm_accounting: true
          bright_slurm_settings: {MaxArraySize: 5000}
          dgx_image_extra_packages: [openssh-server]
        eight:
          lab_node: none
          bright_kubernetes: true
          bright_kubernetes_users: {admin: cluster-admin}
          bright_thin_pool_disk: /dev/sdb
          bright_registry: bright
