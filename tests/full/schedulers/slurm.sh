#!/bin/bash
# Starts a one-node Slurm in $1, with $2 as its task prolog. cluster.py runs it as root, in
# namespaces of its own.
set -eu
dir=$1 host=$(hostname -s)
ip addr add 127.0.0.2/8 dev lo # getaddrinfo wants an address other than 127.0.0.1
mkdir -p "$dir"/{saved,spool,munge}
mungekey -c -k "$dir/munge/key"
munged --force --key-file="$dir/munge/key" --socket="$dir/munge/sock" --pid-file="$dir/munge/pid" \
    --log-file="$dir/munge/log" --seed-file="$dir/munge/seed"
mknod "$dir/gpu0" c 1 3 # shards need a GPU with a device file
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$dir/munge/sock
StateSaveLocation=$dir/saved
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/ctld.pid
SlurmdPidFile=$dir/d.pid
SlurmctldLogFile=$dir/ctld.log
SlurmdLogFile=$dir/d.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog=$2
KillWait=2
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=200
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu,shard,gpu_mem
NodeName=$host NodeAddr=127.0.0.1 CPUs=16 RealMemory=16000 Gres=gpu:1,shard:16,gpu_mem:16G
PartitionName=p Nodes=ALL Default=YES State=UP
END
printf '%s\n' "Name=gpu File=$dir/gpu0" 'Name=shard Count=16' \
    'Name=gpu_mem Count=16G Flags=CountOnly' >"$dir/gres.conf"
slurmctld
slurmd
for _ in $(seq 60); do
    [ "$(sinfo -ho %t 2>/dev/null)" = idle ] && exit 0
    sleep 0.5
done
cat "$dir"/*.log >&2
exit 1
