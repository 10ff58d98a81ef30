"""The guards' code, from `plugins` on. A new guard belongs here, with a test in a test_guards_*.py."""

# Every condition in these is forced both ways, every operand dropped, and every call of a guard taken out.
GUARDS = {
    "module_utils._system.grub_text": "default_kernel kernel_of _chosen choice_of",
    "module_utils._system.boot_loader": "next_kernel grub _by_files _by_grubby",
    "module_utils._system.containers": "running _of_shim _of_conmon _spec",
    "module_utils._engines.cri.cri_client": "call",
    "module_utils._engines.docker.client": "DockerApi.running_containers DockerApi.has_clients",
    "module_utils._system.hardware": "gpu_users",
    "module_utils._base.node_lock": "turn _refuse_others",
    "module_utils._system.nvml_control": "_is_busy",
    "module_utils._packages.package_files": "lacking _identity _require_sound",
    "module_utils._system.processes": "called in_containers",
    "module_utils._slurm.daemons": "local_jobs",
    "module_utils._cabling.discovery": "discover _read_subnet",
    "module_utils._cabling.survey_rules": "survey",
    "module_utils._slurm.client": "is_up",
    "module_utils._system.systemd": "Unit._show kill_mode_hazard",
    "module_utils._engines.activation": "follower_hazard",
    "module_utils._engines.docker.memlock": "can_be_lifted",
    "module_utils._fabric.for_jobs.imex": "_catch_up _fault_on_node",
    "module_utils._bright.cluster": "busy_nodes",
    "module_utils._bright.comparison": "_within _objects",
    "module_utils._bright.moves": "_by_work",
    "module_utils._bright.update": "_running_the_image",
    "module_utils._engines.cri.containerd": "_require_rest_unchanged",
    "module_utils._engines.cri.service": "CriService.refuse_if_runtime_in_use",
    "module_utils._engines.docker.service": "DockerService._hazard",
    "module_utils._driver.activation": "reboot_obstacle",
    "module_utils._driver.role": "_leave_move_to_upgrade",
    "module_utils._driver.removal": "_changes",
    "module_utils._upgrade.rails": "require_back",
    "module_utils._upgrade.driver_dependents": "rebuild put_back",
    "module_utils._fabric.use": "obstacle _storage _programs _interfaces _is_on_adapter _table",
    "module_utils._fabric.doca": "_restart",
    "module_utils._fabric.survey": "stack",
    "module_utils._enroot.installation": "at_work _is_enroots obstacle",
    "module_utils._enroot.installer": "change_version",
    "module_utils._enroot.storage": "_may_move",
    "module_utils._enroot.job_folders": "_set_aside _has_processes _goes",
    "module_utils._gpu_config.devices": "is_busy",
    "module_utils._gpu_config.mig": "_require_idle",
    "module_utils._gpu_config.role": "_obstacle",
    "module_utils._kubernetes.cordon": "_require_ready",
    "module_utils._packages.packages": "Packages.may_install Packages._refuse_side_effects",
    "module_utils._system.platform": "Platform.next_boot",
    "module_utils._drain.drain": "drain resume jobs obstacle",
    "module_utils._drain.slurm": (
        "find require_for_return Slurm.jobs Slurm.drain Slurm.resume Slurm._bring_into_service "
        "Slurm._has_slurmd Slurm.release Slurm.restore"
    ),
    "module_utils._drain.others": "find resume _to_resume",
    "module_utils._drain.holds": "load _is_sound of",
    "module_utils._drain.by_daemon": "ByDaemon.find ByDaemon.resume ByDaemon._await_daemon ByDaemon._ask",
    "module_utils._drain.pbs": (
        "Pbs._hosts Pbs._own Pbs.jobs Pbs._for_jobs Pbs.drain Pbs._is_held Pbs._silence Pbs._give_back Pbs._tidy"
    ),
    "module_utils._drain.lsf": "Lsf._hosts Lsf._own Lsf.jobs Lsf.drain Lsf._silence _purpose",
    "module_utils._drain.grid_engine": (
        "GridEngine._hosts GridEngine._own GridEngine._groups GridEngine.jobs GridEngine.drain GridEngine._held "
        "GridEngine._silence GridEngine._tidy"
    ),
    "module_utils._drain.site": "Site.__init__ Site.jobs Site._require_programs Site.drain Site.resume Site._run",
    "module_utils._drain.site_text": "jobs",
    "module_utils._slurm.cluster.controller": "_require_plan_holds",
    "module_utils._slurm.cluster.keeping_rules": "Keeper.plan Keeper._may_turn_on Keeper._needs_empty_queue",
    "module_utils._slurm.cluster.topology_undo_rules": "obstacle _needs_empty_queue",
    "module_utils._slurm.identity": "require_one_node",
    "module_utils._slurm.cluster.reloading": "_restart",
    "module_utils._remove.node": "_survey _meets_work",
    "module_utils._system.units": "exposed_containers at_risk_from_reload reload_manager",
    "module_utils._acceptance.course": "look require_no_other_work start give_back finish _put_into_service _hold",
    "module_utils._acceptance.dcgm_text": "judge _verdict",
    "module_utils._acceptance.launch": "require_means _require_dcgm inherited",
    "module_utils._acceptance.proof": "staleness lack",
    "module_utils._acceptance.reason_rules": "is_slurms_own ends_with_pass",
    "module_utils._acceptance.sign_rules": "_is_let_pass out_of_sight",
    "module_utils._acceptance.worker": "_doctor _dcgm _sites",
    "module_utils._acceptance.idleness": "require",
    "module_utils._acceptance.pairs.partner": "look start",
    "module_utils._acceptance.pairs.rounds": "conclude",
    "module_utils._acceptance.pairs.nccl_text": "judge",
    "plugin_utils._pairs.judging_rules": "Judge.is_good Judge._convicting Judge._convicts",
    "module_utils._health.cap_rules": "standing claim has_claim comment _may_comment",
    "module_utils._health.policy_rules": "Policy.holds",
    "module_utils._health.slurm_health_rules": (
        "is_someone_elses own_reason final_reason wanted _is_shown_gone _are_rails_back arguments _awaits_upgrade"
    ),
    "module_utils._health.slurm_health": (
        "SlurmNode.settle SlurmNode._drain_within_cap SlurmNode._wait_in_line SlurmNode._standing"
    ),
    "module_utils._health.after_job": "check _check",
    "module_utils._logs.xid_rules": "action_for",
    "module_utils._logs.history_rules": (
        "History._xid History._new_start History._load History._cable History._bus_recovery"
    ),
    "module_utils._logs.gpu_rules": "rated _as_of_now _is_unreset _severity",
    "module_utils._logs.device_rules": "_of_sxid",
    "module_utils._logs.manager_files": "_config_path tail_of_this_boot",
    "module_utils._hardware.link_rules": "_links_due _judge_count _down",
    "module_utils._hardware.bus_rules": "_links _severity",
    "module_utils._hardware.counter_rules": "advanced _growth _extended _lasts slowdown_of",
    "module_utils._rdma.link_rules": "_why_due",
    "module_utils._vendor_report.packing": "_check_output",
    "module_utils._vendor_report.secret_rules": (
        "is_kernel_line_allowed is_manager_line_allowed doctors_report _finding"
    ),
    "module_utils._upgrade.course": "_require_own",
    "module_utils._upgrade.move": (
        "_require_idle _prepare_reboot _require_default _require_signed_module _require_kernel"
    ),
    "module_utils._upgrade.plan": "_changes _require_still_signed",
    "module_utils._upgrade.trial_boot": "goal aim obstacle_to_bringing _lack_of_room _choice",
    "module_utils._drain.work": (
        "undrainable require_known_schedulers require_drainable other_schedulers _beyond_reach containers_in_the_way "
        "_counts on_node of_users"
    ),
    "module_utils._engines.docker.activation_rules": "restart_hazard",
    "module_utils._slurm.cluster.drift_rules": "under_jobs untried_plugin",
    "module_utils._slurm.cluster.removal": "_refuse_untried_plugin",
    "module_utils._slurm.cluster.harm_rules": "objections _stranded _fits _of_resources",
    "module_utils._slurm.cluster.retirement_rules": "check",
    "module_utils._slurm.cluster.queue": "_rows _give_up_on_the_dead",
    "module_utils._slurm.cluster.subtracting": "apply _refuse_harm",
    "module_utils._slurm.cluster.recorded": "why_hooks_stay",
    "module_utils._system.container_rules": "is_pod",
    "module_utils._pyxis.reach": "may_turn_on _hosts_by_node",
    "module_utils._pyxis.build": "fetch",
    "module_utils._pyxis.pyxis_rules": "harm_to_slurm",
    "module_utils._pyxis.removal": "obstacle lines_in_force why_not_back",
    "module_utils._remove.enroot": "_obstacle",
    "module_utils._base.leftovers": "should_prune",
    "module_utils._engines.docker.leftover_rules": "obstacle",
    "module_utils._engines.docker.leftovers": "_use_of_runtime",
    "module_utils._driver.leftovers": "_need_of_key",
    "module_utils._upgrade.signed_rules": "check_kernel_parts",
    "module_utils._upgrade.ledger": "load read leave _take",
    "module_utils._upgrade.ledger_rules": "merged",
    "plugin_utils._rollout.planning": "admitted",
    "plugin_utils._rollout.places": "is_ours count _is_taken_over",
    "plugin_utils._rollout.keepers": "_require_lease",
    "plugin_utils._steps.rollout": "_require_no_failure _require_previews _require_no_setback",
    "plugin_utils._run_identity": "is_over _started may_displace",
}
# Of these, only the calls of guards.
CALLERS = {
    "module_utils._packages.package_files": "install",
    "module_utils._engines.cri.containerd": "_validate",
    "module_utils._gpu_config.mig": "apply",
    "module_utils._kubernetes.cordon": "uncordon",
    "module_utils._packages.packages": "Packages.planned",
    "module_utils._drain.drain": "in_the_way outlook",
    "module_utils._slurm.cluster.controller": "commit",
    "module_utils._upgrade.course": "begin",
    "module_utils._upgrade.move": "install bring_up _reload",
}
# The mutants that pass the tests, and why they may.
SURVIVORS = {
    "_health.slurm_health_rules.wanted: without or draining_errors": "A standing error's check is never shown gone.",
    "_system.boot_loader.next_kernel: without or 'no kernel'": "It is only the wording of the refusal.",
    "_system.containers._of_conmon: bundle is True": "A path that is not there gives no spec either.",
    "_system.containers._spec: bundle is True": "It would read /config.json, which no node has.",
    "_system.containers._of_shim: without and not (names := names_in(tasks))": "It only saves a system call.",
    "_system.containers.running: identity not in found is True": "It only saves reading a spec twice.",
    "_engines.cri.cri_client.call: without and len(body) >= 5": "A shorter body fails the test of its length too.",
    "_engines.docker.client.DockerApi.has_clients: without and row[7].startswith('/')": "No path is abstract.",
    "_upgrade.ledger._take: without and lease": "The lease is the run's own only if there is one.",
    "_slurm.cluster.harm_rules.objections: without or job.is_waiting": "A waiting job is read with no nodes.",
    "_driver.role._leave_move_to_upgrade: without or 0": "It is for the type checker, and False is 0 too.",
    "_drain.pbs.Pbs._own: without or known": "It only saves asking twice.",
    "_drain.pbs.Pbs.jobs: job not in listed is True": "It only saves describing the jobs of other nodes.",
    "_drain.pbs.Pbs._tidy: without and run.act(f'take our comment off {self.node} in PBS')": (
        "No preview gets this far."
    ),
    "_drain.pbs.Pbs._tidy: any((_is_ours(one, purpose) for one in self._own())) and "
    "run.act(f'take our comment off {self.node} in PBS') is True": "Only what has our comment is given back.",
    "_drain.by_daemon.ByDaemon.find: without or {}": "Root, who drains, may read any environment.",
}
