---
# `make docs` writes this from BatchSettings.
argument_specs:
  main:
    short_description: Write a GPU job for Google Cloud Batch, or a pool for Azure Batch
    description:
      - It runs on the Ansible controller, and contacts no cloud. docs/batch.md names the other roles' variables
        that it heeds.
    author: The gpufleet project
    options:
      cloud_batch_provider:
        description: google or azure.
        type: str
        default: ''
      cloud_batch_name:
        description: The id of the job, and on Azure of the pool and the task too.
        type: str
        default: gpufleet
      cloud_batch_machine:
        description: Such as g2-standard-4 or Standard_NC4as_T4_v3.
        type: str
        default: ''
      cloud_batch_image:
        description: The container's image.
        type: str
        default: ''
      cloud_batch_command:
        description: Its arguments, as a list or as a line to split as a shell would. With torchrun, the script
          and its own.
        type: raw
        default: []
      cloud_batch_torchrun:
        description: Run the command under torchrun, with a process for each GPU. On Google it spans the nodes.
        type: bool
        default: false
      cloud_batch_nodes:
        description: On Google, the number of nodes, each with one task. On Azure, the pool's largest size.
        type: int
        default: 1
      cloud_batch_environment:
        description: Variables for the container.
        type: dict
        default: {}
      cloud_batch_shm_size:
        description: The container's shared memory.
        type: str
        default: 8g
      cloud_batch_docker_options:
        description: More words for docker run.
        type: list
        elements: str
        default: []
      cloud_batch_boot_image:
        description: Google's name or URI of an image, or Azure's PUBLISHER:OFFER:SKU or the id of a gallery's image.
          Empty means batch-debian, or microsoft-dsvm:ubuntu-hpc:2204.
        type: str
        default: ''
      cloud_batch_install_driver:
        description: Whether the platform installs a driver. auto says yes, except on an image of your own.
        type: raw
        default: auto
      cloud_batch_driver_version:
        description: The version that the platform installs, in quotes.
        type: str
        default: ''
      cloud_batch_gpus_flag:
        description: Whether the container gets --gpus. auto says yes on Google, and no on Azure.
        type: raw
        default: auto
      cloud_batch_disk_gb:
        description: The boot disk's size. 0 leaves it to the platform.
        type: int
        default: 0
      cloud_batch_spot:
        description: Use spot nodes.
        type: bool
        default: false
      cloud_batch_wait:
        description: Seconds for which the bootstrap waits, in all. At least 900 on Azure.
        type: int
        default: 1200
      cloud_batch_existing:
        description: The path of a job or pool of your own, which is copied with the bootstrap merged in.
        type: str
        default: ''
      cloud_batch_directory:
        description: Where the files are written.
        type: str
        default: gpufleet-batch
      cloud_batch_region:
        description: On Google, the job's location.
        type: str
        default: us-central1
      cloud_batch_gpu_type:
        description: On Google, the accelerator for an N1 machine or a pinned driver, such as nvidia-tesla-t4.
        type: str
        default: ''
      cloud_batch_gpus:
        description: On Google, how many of those each node has. 0 means one, or what the machine type has.
        type: int
        default: 0
      cloud_batch_warm_nodes:
        description: On Azure, the nodes that stay when there is no task.
        type: int
        default: 0
      cloud_batch_azure_storage:
        description: Where nodes get the bootstrap. A container in the Batch account's linked storage, or the file's
          address.
        type: str
        default: gpufleet
      cloud_batch_azure_node_agent:
        description: The node agent's SKU, for an image other than Ubuntu 22.04 and 24.04 from the marketplace.
        type: str
        default: ''
