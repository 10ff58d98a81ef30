"""The schedulers beside Slurm, where Bright keeps them: under /cm/shared/apps, and on no PATH.

Grid Engine is Debian's real one. PBS and LSF are stand-ins.
"""

import json
import shlex
import tempfile
from pathlib import Path

from . import roots
from .cache import SOURCE, built, run, write
from .slurm import wait_for

APPS = "/cm/shared/apps"
_PACKAGES = (
    *(f"gridengine-{part}" for part in ("common", "master", "exec", "client")),
    *("libjemalloc2", "libhwloc15", "libmunge2"),
)
_SETTINGS = f"SGE_ROOT={APPS}/sge SGE_CELL=site SGE_QMASTER_PORT=7444 SGE_EXECD_PORT=7445"
_BIN = f"{APPS}/sge/bin/lx-amd64"
_UNPACK = f"""
mkdir -p /root/sge {APPS}/sge/site/common {APPS}/sge/bin {APPS}/sge/lib /var/spool/gridengine/execd; cd /root/sge
for one in /root/debs/*.deb; do dpkg -x $one .; done
cp -a usr/lib/*-linux-gnu/lib* /usr/lib/*-linux-gnu/; ldconfig
cp -a usr/lib/gridengine {_BIN}; ln -s {_BIN} {APPS}/sge/lib/; cp -a usr/share/gridengine/util {APPS}/sge/
ln -s {_BIN} /usr/lib/gridengine  # where Debian has fixed the spooling library
useradd --system sgeadmin
sed 's|^binary_path.*|binary_path {APPS}/sge/bin|' usr/share/gridengine/default-bootstrap \
    >{APPS}/sge/site/common/bootstrap
echo $1 >{APPS}/sge/site/common/act_qmaster
mkdir -p /var/spool/gridengine/qmaster/job_scripts /var/spool/gridengine/spooldb
chown -R sgeadmin {APPS}/sge/site /var/spool/gridengine
"""
_SPOOL = f"""
cd /root/sge/usr/share/gridengine; export {_SETTINGS} LD_LIBRARY_PATH={_BIN}
sed -i 's/^load_report_time.*/load_report_time 00:00:02/; s|^mailer.*|mailer /bin/true|' default-configuration
{_BIN}/spoolinit berkeleydb libspoolb /var/spool/gridengine/spooldb init
{_BIN}/spooldefaults.bin configuration default-configuration
{_BIN}/spooldefaults.bin complexes {APPS}/sge/util/resources/centry
{_BIN}/spooldefaults.bin usersets {APPS}/sge/util/resources/usersets
{_BIN}/spooldefaults.bin managers sgeadmin
chown -R sgeadmin /var/spool/gridengine
"""
_CONFIGURE = """
qconf -ssconf | sed 's/^schedule_interval.*/schedule_interval 0:0:1/' >/root/one; qconf -Msconf /root/one
for host in $*; do qconf -ah $host || true; qconf -as $host; done
printf '%s\\n' 'pe_name wide' 'slots 99' {user,xuser}'_lists NONE' {start,stop}'_proc_args NONE' 'urgency_slots min' \
    'allocation_rule 1' {control_slaves,job_is_first_task,accounting_summary}' FALSE' 'qsort_args NONE' >/root/one
qconf -Ap /root/one
for queue in all.q long.q broken.q; do
    qconf -sq | sed -e "s/^qname.*/qname $queue/; s/^hostlist.*/hostlist $*/; s/^slots.*/slots 4/" \
        -e 's/^load_thresholds.*/load_thresholds NONE/; s/^pe_list.*/pe_list wide/' \
        -e 's|^shell .*|shell /bin/sh|' >/root/one
    qconf -Aq /root/one
done
qconf -mattr queue h_rt 48:00:00 long.q
"""


def _start(node, name, command, environment):
    unit = f"[Service]\nEnvironment={environment}\nExecStart={command}\nKillMode=process\n"
    node.write(f"/etc/systemd/system/{name}.service", f"{unit}[Install]\nWantedBy=multi-user.target\n")
    node.sh(f"systemctl enable -q --now {name}")


def _grid_engines_packages():
    base = roots.root("debian13")
    return built("gridengine", (base, _PACKAGES), lambda folder: _download(folder, base / "root"))


def _download(folder, root):
    address, suite = (root / "etc/apt/sources.list").read_text().split()[1:3]
    keyring = root / "usr/share/keyrings/debian-archive-keyring.gpg"
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch, "sources.list"), f"deb [signed-by={keyring}] {address} {suite} main\n")
        Path(scratch, "lists/partial").mkdir(parents=True)
        Path(scratch).chmod(0o755)
        places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": ""}
        apt = ["apt-get", *(f"-oDir::{name}={scratch}/{value}" for name, value in places.items())]
        run(*apt, "update", "--error-on=any", timeout=600)
        run(*apt, "download", *_PACKAGES, cwd=folder, timeout=600)


def grid_engine(master, nodes):
    """Each of `nodes` gets all.q, broken.q, and long.q with a limit of two days. `wide` spreads a job over them."""
    hosts = {host.name: host for host in (master, *nodes)}
    for host in hosts.values():
        names = "".join(f"{one.address} {name}.cm.cluster {name}\n" for name, one in hosts.items())
        host.sh("sed -i 's/^127.0.0.1 .*/127.0.0.1 localhost/' /etc/hosts; cat >>/etc/hosts", names)
        host.copy_in(_grid_engines_packages(), "/root/debs")
        host.sh(f"set -- {master.name}.cm.cluster\n{_UNPACK}")
    master.sh(_SPOOL)
    _start(master, "sgemaster", f"{_BIN}/sge_qmaster", f"{_SETTINGS} SGE_ND=1")
    wait_for(master, _with_settings("qconf -sh"))
    sge(master, f"set -- {' '.join(node.name for node in nodes)}\n{_CONFIGURE}")
    for node in nodes:
        _start(node, "sgeexecd", f"{_BIN}/sge_execd", f"{_SETTINGS} SGE_ND=1")
    wait_in_sge(master, "! qstat -f | grep -q -- -NA-")


def _with_settings(script):
    return f"export {_SETTINGS} PATH={_BIN}:$PATH\n{script}"


def sge(node, script):
    return node.sh(_with_settings(script))


def wait_in_sge(node, script):
    wait_for(node, _with_settings(script))


def start_in_sge(master, *options, command="sleep 999"):
    submit = _with_settings(f"qsub -terse -b y -o /dev/null -j y {shlex.join(options)} {command}")
    job = master.sh(f"runuser -l admin -c {shlex.quote(submit)}").partition(".")[0]
    wait_in_sge(master, f"qstat -u admin | grep -qE '^ *{job} .* r '")
    return job


def disabled_in_sge(master):
    return sge(master, "qselect -qs d || true").replace(".cm.cluster", "").split()


class StandIn:
    """A scheduler whose daemon only sleeps, and whose cluster is a file on the node."""

    def __init__(self, node, name, daemon, programs, file, environment):
        self.node, self.name, self._file = node, name, file
        top = f"{APPS}/{name}"
        node.write(f"{top}/standin", (SOURCE / f"standins/{name}.py").read_text())
        node.sh(
            f"cd {top}; chmod +x standin; mkdir -p bin $(dirname {daemon}); cp /usr/bin/sleep {daemon}; "
            f"for one in {programs}; do ln -sf ../standin bin/$one; done"
        )
        _start(node, name, f"{top}/{daemon} infinity", environment)

    def read(self):
        return json.loads(self.node.read(self._file))

    def write(self, cluster):
        self.node.write(self._file, json.dumps(cluster))


def pbs(node):
    node.write(f"{APPS}/pbs/pbs.conf", f"PBS_EXEC={APPS}/pbs\nPBS_HOME={APPS}/pbs/var\nPBS_SERVER=head\n")
    file, environment = f"{APPS}/pbs/var/server.json", f"PBS_CONF_FILE={APPS}/pbs/pbs.conf"
    return StandIn(node, "pbs", "sbin/pbs_mom", "pbsnodes qmgr qselect qstat qdel", file, environment)


def lsf(node):
    file, environment = f"{APPS}/lsf/conf/cluster.json", f"LSF_ENVDIR={APPS}/lsf/conf"
    return StandIn(node, "lsf", "etc/sbatchd", "bhosts badmin bjobs bkill", file, environment)
