#!/bin/bash
# One node, with local workers and no MPI: sbatch jobs/one-node.sbatch study.toml
#SBATCH --job-name=neptune-uq
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=32
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120

# exec, so that the warning before the time limit reaches the run, which then stops cleanly.
exec python -m neptune_uq.run "$@" --workers "$SLURM_CPUS_PER_TASK"
