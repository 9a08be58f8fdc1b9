#!/bin/bash
# Starts a one-node Grid Engine in $1. cluster.py runs it as root, in namespaces of its own.
set -eu
dir=$1 host=$(hostname) tools=/usr/lib/gridengine share=/usr/share/gridengine
common=$SGE_ROOT/default/common
mkdir -p "$common" "$dir"/{spooldb,qmaster/job_scripts,execd,tmp}
chmod 1777 "$dir/tmp"
for part in bin lib util utilbin; do ln -s /var/lib/gridengine/$part "$SGE_ROOT/$part"; done

# set_keys KEY VALUE...: rewrites those lines of a configuration on standard input.
set_keys() {
    local script=
    while [ $# -gt 0 ]; do script+="s|^$1 .*|$1 $2|;" && shift 2; done
    sed "s|/var/spool/gridengine|$dir|; $script"
}
set_keys admin_user none <$share/default-bootstrap >"$common/bootstrap"
set_keys min_uid 0 min_gid 0 mailer /bin/true \
    qlogin_command builtin qlogin_daemon builtin rlogin_command builtin rlogin_daemon builtin \
    load_report_time 00:00:05 \
    <$share/default-configuration >"$dir/global"
echo "$host" >"$common/act_qmaster"
echo "$host localhost" >"$common/host_aliases"
$tools/spoolinit berkeleydb libspoolb "$dir/spooldb" init
$tools/spooldefaults configuration "$dir/global"
$tools/spooldefaults complexes $share/util/resources/centry
$tools/spooldefaults usersets $share/util/resources/usersets
$tools/spooldefaults managers root

sge_qmaster
for _ in $(seq 60); do qconf -sh >/dev/null 2>&1 && break; sleep 0.5; done
cd "$dir"
qconf -as "$host"
qconf -ssconf | set_keys schedule_interval 0:0:1 flush_submit_sec 1 flush_finish_sec 1 >sconf
qconf -Msconf sconf
cat >pe <<'END'
pe_name smp
slots 99
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule $pe_slots
control_slaves FALSE
job_is_first_task TRUE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
END
qconf -Ap pe
qconf -sq | set_keys qname all.q hostlist "$host" slots 32 load_thresholds NONE pe_list smp \
    shell /bin/sh tmpdir "$dir/tmp" >queue
qconf -Aq queue
/usr/bin/python3 -c 'import ctypes; ctypes.CDLL("libcuda.so.1").cuInit(0)'
chmod 666 "$CUDASIM_STATE"
sge_execd
for _ in $(seq 60); do qconf -se "$host" >/dev/null 2>&1 && break; sleep 0.5; done
