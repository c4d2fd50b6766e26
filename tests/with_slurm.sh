#!/usr/bin/env bash
# Runs a command beside a private one-node Slurm cluster. Call it under `unshare --net`.
set -euo pipefail
dir=$(mktemp -d)
chmod 755 "$dir"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$dir"' EXIT

# Slurm resolves no address, not even loopback's, unless some other interface has one.
ip link set lo up
ip link add slurm0 type veth peer name slurm1
ip address add 192.0.2.1/30 dev slurm0
ip link set slurm0 up
ip link set slurm1 up

host=$(hostname -s)
export SLURM_CONF=$dir/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=low Nodes=$host Default=YES PriorityTier=1
PartitionName=high Nodes=$host PriorityTier=2
CONF

head -c 128 /dev/urandom > "$dir/munge.key"
chmod 600 "$dir/munge.key"
munged --foreground --force --socket "$dir/munge.socket" --key-file "$dir/munge.key" \
  --pid-file "$dir/munge.pid" --seed-file "$dir/munge.seed" 2> "$dir/munge.log" &
sleep 1
slurmctld -D 2> "$dir/slurmctld.log" &
slurmd -D 2> "$dir/slurmd.log" &
for _ in $(seq 30); do
  [ "$(sinfo -h -p low -o %t 2>/dev/null)" = idle ] && break
  sleep 1
done
"$@" || { tail -n 20 "$dir"/*.log; exit 1; }
