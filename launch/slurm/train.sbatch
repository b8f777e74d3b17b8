#!/usr/bin/env bash
# Trains under Slurm, and carries on from a checkpoint after pre-emption, the time limit or a
# lost rank. WEFT_RESTARTS, 10 by default, is how many losses in a row it bears.
#
#   sbatch [options of sbatch] launch/slurm/train.sbatch [options of weft train]
#
# The run's folder is runs/JOB_ID unless --out is given. WEFT names the program if it is not on the
# PATH. GPUs are asked for by node, since ranks that cannot see each other's lose peer-to-peer.
# The job takes all of its nodes' memory, and is requeued at its time limit until it is done.
#
#SBATCH --job-name=weft
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --mem=0
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --signal=USR1@120
#SBATCH --open-mode=append
set -uo pipefail

options=("$@")
[[ " $* " == *" --out"[\ =]* ]] || options+=(--out "runs/$SLURM_JOB_ID")

# Slurm signals this script too. It must outlive the ranks, which are saving.
trap : TERM USR1
# A site's KillOnBadExit would kill the job when the first rank leaves with status 75. --wait ends a
# frozen rank once the others have left. For a weft built with MPICH, set WEFT_SLURM_MPI=pmi2.
srun --mpi="${WEFT_SLURM_MPI:-pmix}" --gpu-bind=none --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  --kill-on-bad-exit=0 --wait=20 "${WEFT:-weft}" train --resume "${options[@]}"
status=$?

# weft gives 69 for a lost rank or link, and srun over 128 for a rank that was killed. This file has
# a line for each such loss since the job last stopped in good order, or ran for the half hour in
# which it saves twice by default.
losses=slurm-$SLURM_JOB_ID.lost again=false
((SECONDS < 1800)) || rm -f "$losses"
if ((status == 69 || status > 128)); then
  echo $status >>"$losses"
  (($(wc -l <"$losses") > ${WEFT_RESTARTS:-10})) || again=true
else
  rm -f "$losses"
  ((status != 75)) || again=true
fi

# A job that is no longer running was cancelled, or has been requeued by Slurm itself.
if $again && [[ $(squeue --noheader --job "$SLURM_JOB_ID" --format %T) == RUNNING ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
