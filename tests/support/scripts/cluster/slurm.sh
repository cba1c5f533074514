# Starts Slurm as a cluster of this one machine, with its files in ./slurm. To be sourced, as root.
mkdir -p slurm/state slurm/spool
export SLURM_CONF=$PWD/slurm/slurm.conf
cat > "$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MessageTimeout=100
StateSaveLocation=$PWD/slurm/state
SlurmdSpoolDir=$PWD/slurm/spool
SlurmctldPidFile=$PWD/slurm/controller.pid
SlurmdPidFile=$PWD/slurm/node.pid
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=20
PartitionName=all Nodes=ALL Default=YES State=UP
END
echo CgroupPlugin=cgroup/v1 > slurm/cgroup.conf
slurmctld -D > slurm/controller.log 2>&1 &
slurmd -D > slurm/node.log 2>&1 &
timeout 120 sh -c 'until sinfo --noheader | grep -q idle; do sleep 1; done' || { cat slurm/*.log >&2; exit 1; }
