---
- name: Find the images
  hosts: localhost
  gather_facts: false
  tags: always
  tasks:
    - name: Require an image
      ansible.builtin.assert:
        that: groups.gpufleet_images | default([]) != [] or gpufleet_image_root is defined
        fail_msg: Name an image with -e gpufleet_image_root=DIRECTORY, or list some in the group gpufleet_images.
        quiet: true

    - name: Take the image that gpufleet_image_root names
      ansible.builtin.add_host:
        name: image
        groups: gpufleet_images
      changed_when: false
      when: groups.gpufleet_images | default([]) == []

- name: Build GPU images
  hosts: gpufleet_images
  gather_facts: false
  vars:
    __gpufleet_playbook: image
    ansible_connection: gpufleet.core.chroot  # as a variable, it outranks one that the inventory sets for all hosts
  pre_tasks:
    - name: Require a root of its own for each image
      ansible.builtin.assert:
        that: roots | select('eq', gpufleet_image_root | default('')) | list | length == 1
        fail_msg: Each host in gpufleet_images needs its own gpufleet_image_root. To build one of them, use --limit.
        quiet: true
      tags: always
      vars:
        roots: "{{ ansible_play_hosts | map('extract', hostvars) | map(attribute='gpufleet_image_root', default=0) }}"

    - name: Repeat an earlier build
      ansible.builtin.import_tasks: ../roles/_image/tasks/repeat.yml
      tags: always
      when: gpufleet_image_manifest | default('') != ''
  tasks:
    - name: Build the image, alone
      block:
        - name: On the build host
          tags: always
          vars: &on_build_host
            ansible_connection: local
            ansible_python_interpreter: "{{ ansible_playbook_python }}"
          block:
            - name: Claim the root
              gpufleet.core._step:
                name: image.claim
                root: "{{ gpufleet_image_root }}"
              register: __image_claimed
              when: gpufleet_image_launcher | default([]) == []

            - name: Unpack the tarball
              gpufleet.core._step:
                name: image.unpack
              register: __image_unpacked

            - name: Report
              ansible.builtin.import_tasks: ../roles/_platform/tasks/report.yml
              vars:
                __platform_result: "{{ __image_unpacked }}"

            - name: Preview the rest on a copy
              ansible.builtin.set_fact:
                gpufleet_image_preview_root: "{{ __image_unpacked.scratch }}"
              when: __image_unpacked.scratch is defined

        - name: Run the roles
          ansible.builtin.import_role:
            name: gpufleet.core._image
      always:
        - name: Let the root go
          gpufleet.core._step:
            name: image.release
            root: "{{ gpufleet_image_root }}"
          vars: *on_build_host
          tags: always
          when: __image_claimed is success and __image_claimed is not skipped

    - name: Sum up  # noqa: run-once[task]
      gpufleet.core._step:
        name: summary.close
      run_once: true
      tags: always
