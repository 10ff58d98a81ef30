---
# `make docs` writes this from DgxImageSettings.
dgx_image_skip: []
dgx_image_extra_packages: []
dgx_image_cuda: none
dgx_image_cuda_version: ''
dgx_image_ssh_keys_from: ''
