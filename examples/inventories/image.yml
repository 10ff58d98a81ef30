---
# A GPU image, built from a tarball on this machine. See docs/guides/image.md.
gpufleet_images:
  hosts:
    node-image:
      gpufleet_image_tarball: "{{ inventory_dir }}/base.tar"
      gpufleet_image_root: "{{ inventory_dir }}/node-image"
      gpufleet_image_gpu: hgx-h100
      gpu_runtime_install_docker: true
