---
# Each task ends on all nodes before the next begins, so all are being tested before the first is waited for.
- name: Prove new or repaired nodes
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  vars:
    __gpufleet_playbook: accept
    __accept_kubectl_host: "{{ __accept_looked.kubectl_host | default(inventory_hostname, true) }}"
  tasks:
    - name: See whether the node is idle, and has what its tests need
      gpufleet.core._step:
        name: accept.look
      register: __accept_looked

    - name: Test it
      when: __accept_looked.goes_on
      block:
        - name: Look for its pods
          gpufleet.core._step:
            name: accept.look_for_pods
          delegate_to: "{{ __accept_kubectl_host }}"
          when: __accept_looked.kubectl_host != ''

        - name: See that it has a partner
          gpufleet.core._step:
            name: accept_pairs.survey
          when: __accept_looked.in_pairs

        - name: Lock it, and drain it in its schedulers
          gpufleet.core._step:
            name: accept.take

        - name: Cordon it, and see that no pod has come just before
          gpufleet.core._step:
            name: accept.cordon
          delegate_to: "{{ __accept_kubectl_host }}"
          when: __accept_looked.kubectl_host != ''

        - name: Start its tests, or give it back if work has come just before the drain
          gpufleet.core._step:
            name: accept.start
          register: __accept_started

        - name: Uncordon it, if it was given back
          gpufleet.core._step:
            name: accept.uncordon
          delegate_to: "{{ __accept_kubectl_host }}"
          when: __accept_looked.kubectl_host != '' and not __accept_started.is_running

        - name: Follow its tests
          gpufleet.core._step:
            name: accept.wait
          when: __accept_started.is_running

        - name: Test it with other nodes
          when: __accept_looked.in_pairs and __accept_started.is_running
          block:
            - name: Start the first round
              gpufleet.core._step:
                name: accept_pairs.start
                number: 1

            - name: Follow the first round
              gpufleet.core._step:
                name: accept_pairs.wait

            - name: Try what was slow or failed again, with good partners
              gpufleet.core._step:
                name: accept_pairs.start
                number: 2

            - name: Follow the second round
              gpufleet.core._step:
                name: accept_pairs.wait

            - name: Judge it
              gpufleet.core._step:
                name: accept_pairs.conclude

        - name: Resume it if it has passed, or name the test in its drain's reason
          gpufleet.core._step:
            name: accept.finish
          when: __accept_started.is_running

        - name: Uncordon it, if it has passed
          gpufleet.core._step:
            name: accept.uncordon
          delegate_to: "{{ __accept_kubectl_host }}"
          when: __accept_looked.kubectl_host != '' and __accept_started.is_running

    - name: Ask the doctor, for the reports
      gpufleet.core._step:
        name: accept.ask_doctor

    - name: Sum up, also where no node has passed
      block:
        - name: Write the reports  # noqa: run-once[task]
          gpufleet.core._step:
            name: accept.write_reports
          run_once: true
          register: __accept_fleet

        - name: Fail the nodes that have not passed
          gpufleet.core._step:
            name: accept.verdict
      always:
        - name: Sum up  # noqa: run-once[task]
          gpufleet.core._step:
            name: summary.close
          run_once: true

    - name: Fail a run that had no node to test  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: >-
          No host has a GPU{{ ' apart from the partners' if gpufleet_accept_partners | default([]) else '' }}, so nothing
          was accepted. Check --limit, or set gpufleet_expected_gpus.
      run_once: true
      when: not __accept_fleet.has_nodes
